"""Tells from a checkpoint's config.json which task it is, without loading anything.

The config names the class that the weights were saved from, which says whether the model
generates. What it reads is known from the recipe of its type, or else from its nested configs.
"""

from __future__ import annotations

import re
from typing import Any, Mapping

from compat_harness.models import recipes, tasks
from compat_harness.models.tasks.base import Task

_GENERATES = re.compile(
    r"CausalLM|LMHead|ConditionalGeneration|ToText|MultimodalLM|EncoderDecoderModel|MTModel",
    re.IGNORECASE,
)
# For each of the two media: the task that generates, with a decoder alone or behind an encoder.
_WRITERS = {
    "image": ("image-text decoder", "image to text"),
    "audio": ("audio-text decoder", "speech to text"),
}


def task_of(config: Mapping[str, Any]) -> type[Task]:
    """Return the task of the checkpoint that has this config."""
    saved_class = str((config.get("architectures") or [""])[0])
    entry = recipes.index().get(str(config.get("model_type")))
    usual = tasks.with_key(entry.task) if entry and entry.task else None
    if usual and not saved_class:
        return usual
    medium = _medium_of(usual, config)
    has_encoder = bool(config.get("is_encoder_decoder"))

    if _GENERATES.search(saved_class) or not saved_class:
        if medium is None:
            return tasks.with_key("encoder-decoder" if has_encoder else "causal decoder")
        return tasks.with_key(_WRITERS[medium][has_encoder])
    if medium is None:
        is_masked = saved_class.endswith("MaskedLM")
        return tasks.with_key("masked language model" if is_masked else "text encoder")
    # The class may be one tower of a model that has two, as in CLIPVisionModel.
    reads_text = usual is not None and "text" in usual.key and "to text" not in usual.key
    if reads_text and not re.search("Vision|Audio|ImageClassification", saved_class):
        return tasks.with_key(f"{medium}-text encoder")
    return tasks.with_key(f"{medium} encoder")


def _medium_of(usual: type[Task] | None, config: Mapping[str, Any]) -> str | None:
    """Return "image" or "audio" for a model that takes one, and None for one of text alone."""
    if usual is not None:
        return next((medium for medium in _WRITERS if medium in usual.name), None)
    encoder = config.get("encoder") if isinstance(config.get("encoder"), dict) else {}
    keys = {*config, *(encoder or {})}
    if keys & {"vision_config", "image_size", "num_channels"}:
        return "image"
    if keys & {"audio_config", "num_mel_bins", "conv_stride"}:
        return "audio"
    return None
