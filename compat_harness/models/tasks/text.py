"""What all models that read token ids have in common: the fixed tokens, masks and the loss."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, ClassVar

from compat_harness.models.tasks.base import EquivalentCall, Inputs, Task

if TYPE_CHECKING:
    from torch import Tensor

LENGTH = 24  # tokens in a row of `fixed_tokens`; three times a tiny checkpoint's sliding window
PADDING = 7  # how many of them a check pads away in the second row
_FIRST_TOKEN = 3  # below this are the pad, start and end tokens
_LAST_TOKEN = 5000  # the high ids of a real vocabulary are often special or untrained
IGNORED_LABEL = -100
# A config key that names a token which stands for, or surrounds, an image or a sound.
_MEDIA_TOKEN_KEY = re.compile(r"(image|video|audio|visual|vision|img|[be]o[iav]).*_(ids?|index)$")
# The names of the argument in which a processor marks each placeholder with a 1.
_PLACEHOLDER_MARKS = (
    "mm_token_type_ids", "moe_mm_token_type_ids", "token_type_ids", "image_embeds_position_mask",
)  # fmt: skip
# The inputs that have an entry for each token, and so are cut short along with the tokens.
PER_TOKEN_INPUTS = (
    "input_ids", "attention_mask", "cross_attention_mask", "image_attention_mask",
    *_PLACEHOLDER_MARKS,
)  # fmt: skip


def fixed_tokens(model: Any, device: str) -> Tensor:
    """Return two fixed rows of token ids that are valid for this model."""
    import torch

    from compat_harness import adapters

    choices = min(adapters.vocabulary_size(model), _LAST_TOKEN) - _FIRST_TOKEN
    steps = torch.arange(2 * LENGTH).reshape(2, LENGTH)
    # Arithmetic and not a random generator, so that no torch release can move the goldens.
    scrambled = (steps**3 * 31 + steps * 1009 + 17) % 7919
    tokens = scrambled % choices + _FIRST_TOKEN
    for key, value in vars(model.config).items():
        if not _MEDIA_TOKEN_KEY.search(key):
            continue
        for token in value if isinstance(value, list) else [value]:
            if isinstance(token, int):  # it would promise an image that is not there
                tokens[tokens == token] = _FIRST_TOKEN
    return tokens.to(device)


def with_full_mask(tokens: Tensor) -> Inputs:
    """Return the inputs that a tokenizer gives for rows that need no padding."""
    return {"input_ids": tokens, "attention_mask": tokens.new_ones(tokens.shape)}


class TextTask(Task):
    """A model that takes token ids and gives logits over its vocabulary."""

    needs_feed: ClassVar[bool] = False
    # The part of the outputs that padding the end of the second row must leave as it is.
    # Where tokens see those after them, that is only the first row.
    unchanged_by_right_padding: ClassVar[tuple[slice, ...]] = (slice(0, 1),)

    def inputs(self, model: Any, device: str) -> Inputs:
        """Return the fixed tokens with a mask of ones, and whatever the feed adds."""
        import torch

        tokens = fixed_tokens(model, device)
        if self.feed.last_token is not None:
            tokens[:, -1] = self.feed.last_token
        if self.feed.prefix:
            tokens = torch.cat([tokens.new_tensor(self.feed.prefix), tokens], dim=1)
        return self.inputs_for(model, tokens, device)

    def inputs_for(self, model: Any, tokens: Tensor, device: str) -> Inputs:
        """Return the inputs for two rows of tokens, which include the prefix if there is one."""
        from compat_harness import adapters

        inputs = {**with_full_mask(tokens), **super().inputs(model, device)}
        for name, entry_shape in self.feed.token_masks.items():
            inputs[name] = tokens.new_ones((*tokens.shape, *entry_shape))
        if self.feed.placeholder is not None:
            # Which of these a model wants has changed between releases, as its processor has.
            for name in adapters.arguments_of(model).intersection(_PLACEHOLDER_MARKS):
                inputs[name] = (tokens == self.feed.placeholder).long()
        if adapters.marks_answer_by_token_type(model):
            inputs["token_type_ids"] = tokens.new_zeros(tokens.shape)  # all of it is the prompt
        return inputs

    def smallest_inputs(self, model: Any, device: str) -> Inputs:
        """Return the first four tokens of each row, if tokens are all that the model needs."""
        if self.needs_feed or self.feed.arguments:
            return self.inputs(model, device)
        return {"input_ids": fixed_tokens(model, device)[:, :4]}

    def equivalent_calls(self, model: Any, device: str) -> list[EquivalentCall]:
        """Return the usual call with no mask, with a mask of ones, and with padding."""
        usual = self.inputs(model, device)
        calls = [EquivalentCall("a full mask", usual)]
        if not self.feed.arguments:  # a processor for images or audio always gives a mask
            unmasked = {name: value for name, value in usual.items() if name != "attention_mask"}
            calls.insert(0, EquivalentCall("no mask", unmasked))
        if len(self.feed.outputs) <= 1:  # several outputs are joined, and have no rows
            # A mask of ones is usually optimised away, so only padding reaches the masked kernels.
            padding_mask = usual["attention_mask"].clone()
            padding_mask[1, -PADDING:] = 0
            padded = {**usual, "attention_mask": padding_mask}
            unchanged = self.unchanged_by_right_padding
            calls.append(EquivalentCall("a padding mask", padded, unchanged, cache=False))
        return calls

    def loss(self, outputs: Tensor, inputs: Inputs) -> Tensor:
        """Return the cross-entropy of each position's logits with the next token."""
        import torch

        tokens = inputs.get("input_ids")
        if self.needs_feed or tokens is None or outputs.shape[:2] != tokens.shape:
            return super().loss(outputs, inputs)
        predictions = outputs[:, :-1].float().flatten(0, 1)
        next_tokens = tokens[:, 1:].flatten() % predictions.shape[-1]  # two vocabularies may differ
        return torch.nn.functional.cross_entropy(predictions, next_tokens)

    def training_batch(self, model: Any) -> Inputs:
        """Return the usual inputs, with the fixed tokens as the labels."""
        inputs = self.inputs(model, "cpu")
        labels = inputs["input_ids"].clone()
        labels[:, : self.feed.prefix_length] = IGNORED_LABEL
        return {**inputs, "labels": labels}


class CausalDecoder(TextTask):
    """A language model that reads from left to right."""

    key = "causal decoder"
    name = "causal decoder"
    auto_class = "AutoModelForCausalLM"
    has_cache = True
    # No token sees those after it, so padding leaves every position before it alone.
    unchanged_by_right_padding = (slice(None), slice(0, -PADDING))


class MaskedLanguageModel(TextTask):
    """An encoder with a head that predicts the token at each position."""

    key = "masked language model"
    name = "text encoder"
    auto_class = "AutoModelForMaskedLM"


class TextEncoder(TextTask):
    """Any other model of text alone, such as one that gives embeddings or a class."""

    key = "text encoder"
    name = "text encoder"
    needs_feed = True
