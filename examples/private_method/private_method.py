"""Runs one Falcon block by itself, as a server that holds only some of a model's layers would."""

import torch
from transformers import FalconModel


def run_first_block(model, tokens):
    hidden = model.transformer.word_embeddings(tokens)
    # A private method, which transformers 4.35 removed.
    mask = FalconModel._prepare_attn_mask(torch.ones_like(tokens), tokens.shape, 0)
    return model.transformer.h[0](hidden, alibi=None, attention_mask=mask)[0]
