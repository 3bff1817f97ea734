"""The task of models such as BERT, in which every token sees all the others."""

from __future__ import annotations

from typing import Any, Mapping

from compat_harness.tasks.text import TextTask


class TextEncoder(TextTask):
    """An encoder with a masked-language head."""

    name = "text encoder"
    auto_class = "AutoModelForMaskedLM"

    def recognises(self, config: Mapping[str, Any]) -> bool:
        """Accept a checkpoint that was saved from a masked-language model."""
        saved_classes = config.get("architectures") or [""]
        return str(saved_classes[0]).endswith("MaskedLM")


TEXT_ENCODER = TextEncoder()
