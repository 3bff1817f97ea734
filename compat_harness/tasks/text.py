"""What all models that read token ids have in common: the probe tokens, masks and the loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from compat_harness.tasks.base import EquivalentCall, Inputs, Task

if TYPE_CHECKING:
    from torch import Tensor

LENGTH = 24  # tokens in a row of the probe; three times a tiny checkpoint's sliding window
PADDING = 7  # how many of them a check pads away in the second row
_FIRST_TOKEN = 3  # below this are the pad, start and end tokens
_LAST_TOKEN = 5000  # the high ids of a real vocabulary are often special or untrained


def probe_tokens(model: Any, device: str) -> Tensor:
    """Return two fixed rows of token ids that are valid for this model."""
    import torch

    from compat_harness.measure import adapters

    choices = min(adapters.vocabulary_size(model), _LAST_TOKEN) - _FIRST_TOKEN
    steps = torch.arange(2 * LENGTH).reshape(2, LENGTH)
    # Arithmetic and not a random generator, so that no torch release can move the goldens.
    scrambled = (steps**3 * 31 + steps * 1009 + 17) % 7919
    return (scrambled % choices + _FIRST_TOKEN).to(device)


def with_full_mask(tokens: Tensor) -> Inputs:
    """Return the inputs that a tokenizer gives for rows that need no padding."""
    return {"input_ids": tokens, "attention_mask": tokens.new_ones(tokens.shape)}


class TextTask(Task):
    """A model that takes token ids and gives logits over its vocabulary."""

    # The part of the logits that padding the end of the second row must leave as it is.
    # Where tokens see those after them, that is only the first row.
    unchanged_by_right_padding: tuple[slice, ...] = (slice(0, 1),)

    def inputs(self, model: Any, device: str) -> Inputs:
        """Return the probe tokens with a mask of ones."""
        return with_full_mask(probe_tokens(model, device))

    def smallest_inputs(self, model: Any, device: str) -> Inputs:
        """Return the first four tokens of each row."""
        return {"input_ids": probe_tokens(model, device)[:, :4]}

    def equivalent_calls(self, model: Any, device: str) -> list[EquivalentCall]:
        """Return the usual call with no mask, with a mask of ones, and with padding."""
        usual = self.inputs(model, device)
        unmasked = {name: value for name, value in usual.items() if name != "attention_mask"}
        # A mask of ones is usually optimised away, so only padding reaches the masked kernels.
        padding_mask = usual["attention_mask"].clone()
        padding_mask[1, -PADDING:] = 0
        padded = {**usual, "attention_mask": padding_mask}
        return [
            EquivalentCall("no mask", unmasked),
            EquivalentCall("a full mask", usual),
            EquivalentCall("a padding mask", padded, self.unchanged_by_right_padding, cache=False),
        ]

    def loss(self, outputs: Tensor, inputs: Inputs) -> Tensor:
        """Return the cross-entropy of each position's logits with the next token."""
        import torch

        predictions = outputs[:, :-1].float().flatten(0, 1)
        next_tokens = inputs["input_ids"][:, 1:].flatten()
        return torch.nn.functional.cross_entropy(predictions, next_tokens)

    def training_examples(self, model: Any) -> list[Inputs]:
        """Return each row of the probe, with its own tokens as the labels."""
        return [{**with_full_mask(row), "labels": row} for row in probe_tokens(model, "cpu")]
