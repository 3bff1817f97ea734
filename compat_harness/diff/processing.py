"""Defines the `processor` stage, which turns pictures and sounds into a model's inputs."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np
import torch

from compat_harness.diff import closeness, samples
from compat_harness.diff.closeness import RecordedTensor
from compat_harness.diff.protocol import Sample

# What a processor's tokenizer contributes.
TEXT_KEYS = ("input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids")


def image_part(processor: Any) -> Any:
    """Return the part of a processor that takes images, or None. It may be the whole."""
    part = getattr(processor, "image_processor", processor)
    return part if hasattr(part, "preprocess") else None


def audio_part(processor: Any) -> Any:
    """Return the part of a processor that takes sound, or None. It may be the whole."""
    part = getattr(processor, "feature_extractor", processor)
    return part if hasattr(part, "sampling_rate") else None


def plain_prompt(processor: Any, sample: Sample) -> str:
    """Return the text that goes with a picture or a sound, where there is no chat template."""
    placeholder = str(getattr(processor, "image_token" if sample.image else "audio_token", ""))
    text = sample.text or samples.QUESTION
    return text if placeholder in text else f"{placeholder} {text}"


def process(
    processor: Any, extra: Mapping[str, Any], given: tuple[Sample, str | None]
) -> dict[str, Any]:
    """Return the tensors for a sample and its prompt. A model that reads no text has no prompt."""
    sample, prompt = given
    media: dict[str, Any] = {}
    if sample.image:
        media["images"] = [samples.picture(sample)]
    if sample.audio:
        media["sampling_rate"] = audio_part(processor).sampling_rate
        media["audio"] = samples.sound(sample, media["sampling_rate"])

    # Some processors dither or crop at random.
    torch.manual_seed(0)
    np.random.seed(0)
    if prompt is not None:
        made = processor(text=[prompt], return_tensors="pt", **media, **extra)
    elif sample.image:
        made = image_part(processor)(media["images"], return_tensors="pt", **extra)
    else:
        made = audio_part(processor)(media.pop("audio"), return_tensors="pt", **media, **extra)
    return {name: value for name, value in made.items() if torch.is_tensor(value)}


def difference(
    ignored: tuple[str, ...], before: Mapping[str, Any], after: Mapping[str, Any]
) -> str | None:
    """Word the first difference between two results of a processor, outside the `ignored` keys."""

    def whole(tensors: Mapping[str, Any]) -> dict[str, RecordedTensor]:
        kept = {name: tensor for name, tensor in tensors.items() if name not in ignored}
        return {name: RecordedTensor.of(tensor, tensor.numel()) for name, tensor in kept.items()}

    added = [name for name in after if name not in before and name not in ignored]
    difference = closeness.difference(whole(before), whole(after))
    return difference or (f"{added[0]} is now returned too" if added else None)


def has_other_layout(before: Mapping[str, Any], after: Mapping[str, Any]) -> bool:
    """Say whether two results differ in their names or in their tensors' number of dimensions."""
    old, new = ({name: made[name].dim() for name in made} for made in (before, after))
    return old != new
