"""The task of models such as Llama, which predict each token from those before it."""

from __future__ import annotations

from compat_harness.models.tasks.text import PADDING, TextTask


class CausalDecoder(TextTask):
    """A language model that reads from left to right."""

    key = "causal decoder"
    name = "causal decoder"
    auto_class = "AutoModelForCausalLM"
    has_cache = True
    # No token sees those after it, so padding leaves every position before it alone.
    unchanged_by_right_padding = (slice(None), slice(0, -PADDING))
