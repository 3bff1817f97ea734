"""The task of models such as T5, which read one sequence and write another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from compat_harness.models.tasks.base import EquivalentCall, Inputs, Task
from compat_harness.models.tasks.text import TextTask, fixed_tokens

if TYPE_CHECKING:
    from torch import Tensor


class EncoderDecoder(TextTask):
    """An encoder, and a causal decoder that attends to it. The logits are the decoder's."""

    key = "encoder-decoder"
    name = "encoder-decoder"
    auto_class = "AutoModelForSeq2SeqLM"
    has_cache = True

    def inputs(self, model: Any, device: str) -> Inputs:
        """Return the encoder's inputs, and the fixed tokens reversed for the decoder."""
        decoder_tokens = fixed_tokens(model, device).flip(1)
        return {**self.encoder_inputs(model, device), "decoder_input_ids": decoder_tokens}

    def encoder_inputs(self, model: Any, device: str) -> Inputs:
        """Return what `generate` is given: tokens if the encoder reads any, and the feed."""
        if _reads_tokens(model):
            return super().inputs(model, device)
        return Task.inputs(self, model, device)

    def smallest_inputs(self, model: Any, device: str) -> Inputs:
        """Return the usual inputs, since both halves need some."""
        return self.inputs(model, device)

    def equivalent_calls(self, model: Any, device: str) -> list[EquivalentCall]:
        """Return calls with each kind of mask, if the encoder reads tokens to mask."""
        if _reads_tokens(model):
            return super().equivalent_calls(model, device)
        return Task.equivalent_calls(self, model, device)

    def answer(self, model: Any, device: str) -> Tensor:
        """Return decoder tokens that `generate` could have written: they open with its start."""
        from compat_harness import adapters

        answer = fixed_tokens(model, device).flip(1)
        answer[:, 0] = adapters.decoder_start_token(model)
        return answer

    def training_batch(self, model: Any) -> Inputs:
        """Return the encoder's inputs and labels. The model makes the decoder's from the labels."""
        batch = {**self.encoder_inputs(model, "cpu"), "labels": fixed_tokens(model, "cpu")}
        if getattr(model.config, "pad_token_id", None) is None:  # without which it cannot
            batch["decoder_input_ids"] = self.answer(model, "cpu")
        return batch


def _reads_tokens(model: Any) -> bool:
    """Say whether the encoder takes tokens. A model may take them only as its decoder's prompt."""
    from compat_harness import adapters

    has_encoder = hasattr(model, "get_encoder")
    return all(
        "input_ids" in adapters.arguments_of(part)
        for part in (model, model.get_encoder() if has_encoder else model)
    )
