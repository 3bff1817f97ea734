"""Prints which attention paths some model classes allow, by importing them."""

import json

from transformers import CONFIG_MAPPING, MODEL_FOR_CAUSAL_LM_MAPPING

KINDS = ("llama", "gemma2", "gemma3_text", "gpt_oss", "bloom", "mpt", "falcon", "openai-gpt")
FLAGS = ("_supports_sdpa", "_supports_flash_attn", "_supports_flex_attn")
classes = {kind: MODEL_FOR_CAUSAL_LM_MAPPING[CONFIG_MAPPING[kind]] for kind in KINDS}
print(json.dumps({kind: [getattr(cls, flag) for flag in FLAGS] for kind, cls in classes.items()}))
