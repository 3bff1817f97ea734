"""The tasks of models such as BERT, which read a text in one pass and generate nothing."""

from __future__ import annotations

from compat_harness.models.tasks.text import TextTask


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
