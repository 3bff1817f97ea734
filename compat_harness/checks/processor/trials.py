"""The variants of the `processor` check. Each holds a processor against its own first result."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from compat_harness.cells import Outcome, Status
from compat_harness.checks.processor.calling import call, first_difference
from compat_harness.checks.processor.sources import LoadedProcessor, scaled_sizes
from compat_harness.diff.processing import audio_part, image_part
from compat_harness.failures import as_detail
from compat_harness.measure.scratch import scratch_folder

_SWITCHES = ("do_normalize", "do_rescale", "do_center_crop", "do_pad", "return_attention_mask")
_PIXEL_LIMITS = {"min_pixels": 28 * 28, "max_pixels": 2 * 28 * 28}
_SOUND_PADDING = {"padding": "max_length", "max_length": 1600, "truncation": True}
_TEXT_PADDING = {"padding": "max_length", "max_length": 48, "add_special_tokens": False}


def state(loaded: LoadedProcessor) -> Outcome:
    """Check that calls with another input and other options leave the usual result alone."""
    accepted: list[str] = []
    for options in _other_options(loaded.processor):
        # A processor need not take every option, but one that it refuses must not stick either.
        with suppress(Exception):
            call(loaded.processor, "other", **options)
            accepted += options
    change = first_difference(call(loaded.processor), loaded.result)
    calls = f"calls with {', '.join(dict.fromkeys(accepted)) or 'another input'}"
    if change:
        return Outcome(Status.MISMATCH, as_detail(f"{loaded.name}: {change}, after {calls}"))
    return Outcome(Status.PASS, f"{loaded.name} gives the same after {calls}")


def saving(loaded: LoadedProcessor) -> Outcome:
    """Check that a processor which is saved and loaded again gives the same result."""
    with scratch_folder() as scratch:
        loaded.processor.save_pretrained(scratch)
        copy = loaded.load(Path(scratch))
    change = first_difference(call(copy), loaded.result) or first_difference(
        getattr(copy, "chat_template", None),
        getattr(loaded.processor, "chat_template", None),
        "the chat template",
    )
    if change:
        detail = f"{loaded.name}, after saving and loading: {change}"
        return Outcome(Status.MISMATCH, as_detail(detail))
    return Outcome(Status.PASS, f"{loaded.name} gives the same after saving and loading")


def _other_options(processor: Any) -> list[dict[str, Any]]:
    """Return the options of each call that could leave something behind."""
    images = image_part(processor)
    part = audio_part(processor) if images is None else images
    switches = {
        name: not getattr(part, name)
        for name in _SWITCHES
        if isinstance(getattr(part, name, None), bool)
    }
    sizes = _SOUND_PADDING if images is None else scaled_sizes(part, 2)
    calls: list[dict[str, Any]] = [sizes, switches]
    if hasattr(part, "merge_size"):  # such a processor sizes a picture by its count of pixels
        calls.append(_PIXEL_LIMITS)
    if images is not None and hasattr(processor, "tokenizer"):
        calls += [_TEXT_PADDING, {"text_kwargs": dict(_TEXT_PADDING)}]
    return calls
