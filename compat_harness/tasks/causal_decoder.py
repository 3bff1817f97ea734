"""The task of models such as Llama, which predict each token from those before it."""

from __future__ import annotations

from typing import Any, Mapping

from compat_harness.tasks.text import LENGTH, PADDING, TextTask


class CausalDecoder(TextTask):
    """A language model that reads from left to right."""

    name = "causal decoder"
    auto_class = "AutoModelForCausalLM"
    has_cache = True
    # No token sees those after it, so padding leaves every position before it alone.
    unchanged_by_right_padding = (slice(None), slice(0, LENGTH - PADDING))

    def recognises(self, config: Mapping[str, Any]) -> bool:
        """Accept any checkpoint, since this is what is left when no other task knows it."""
        return True

    def why_unfit(self, config: Mapping[str, Any]) -> str | None:
        """Refuse a checkpoint that was saved from another class than its type's causal one.

        An encoder such as BERT loads under a causal head too, and would then fail checks that
        have no meaning for it.
        """
        from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

        causal_class = str(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config["model_type"], ""))
        saved_classes = config.get("architectures") or [causal_class]
        if causal_class and causal_class.lower() in map(str.lower, saved_classes):
            return None
        found = saved_classes[0] or config["model_type"]
        return f"the checks are for causal decoders, and this is {found}"


CAUSAL_DECODER = CausalDecoder()
