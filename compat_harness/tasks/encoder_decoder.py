"""The task of models such as T5, which read one sequence and write another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping

from compat_harness.tasks.base import Inputs
from compat_harness.tasks.text import TextTask

if TYPE_CHECKING:
    from torch import Tensor


class EncoderDecoder(TextTask):
    """An encoder, and a causal decoder that attends to it. The logits are the decoder's."""

    name = "encoder-decoder"
    auto_class = "AutoModelForSeq2SeqLM"
    has_cache = True

    def recognises(self, config: Mapping[str, Any]) -> bool:
        """Accept a checkpoint whose config says that it is one."""
        return bool(config.get("is_encoder_decoder"))

    def call(self, model: Any, inputs: Inputs, *, cache: bool = True) -> Tensor:
        """Run a forward pass. Unless it is given others, the decoder gets the tokens reversed."""
        inputs = {"decoder_input_ids": inputs["input_ids"].flip(1), **inputs}
        return super().call(model, inputs, cache=cache)

    def answer(self, model: Any, tokens: Tensor) -> Tensor:
        """Return decoder tokens that `generate` could have written: they open with its start."""
        answer = tokens.flip(1).clone()
        answer[:, 0] = model.config.decoder_start_token_id
        return answer


ENCODER_DECODER = EncoderDecoder()
