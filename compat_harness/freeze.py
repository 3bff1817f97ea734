"""The harness's half of `compat freeze`, which makes a tiny checkpoint with goldens.

compat runs this once in each release that family.json names as a witness. The first draws the
weights and records the goldens. Every one must then reproduce them.
"""

from __future__ import annotations

import json
import shutil
import zlib
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor

from compat_harness.cells import Status, Stop
from compat_harness.failures import outcome_of
from compat_harness.measure import gradients, loading, tolerance
from compat_harness.measure.bench import GOLDEN_OUTPUTS
from compat_harness.measure.scratch import scratch_folder
from compat_harness.models.families import CONFIG, GOLDENS, RECIPE, WEIGHTS, Family
from compat_harness.workers import events

_SPREAD = 0.2  # default initialisation is too small to show a dropped window or softcap
_GRID = 128  # multiples of 1/128 below 2 are exact in float16 and bfloat16 too
_CLEAR_MARGIN = 0.5  # what switching a trait off must move the logits by, to show in 16 bits


def main(job: dict[str, Any], events_file: Path) -> None:
    """Write or confirm the checkpoint on each of the job's attention paths, and report on it."""
    try:
        _freeze(job)
    except Exception as error:
        events.append(events_file, {"problem": outcome_of(error).detail})
    else:
        events.append(events_file, {"problem": None})


def _freeze(job: dict[str, Any]) -> None:
    family = Family("new", Path(job["folder"]))
    first_path = job["paths"][0]
    if not family.is_frozen:
        _draw_weights(family, job["norm_mean"])
        goldens = _measure(family, first_path)
        save_file(goldens, str(family.folder / GOLDENS), {"witnesses": job["provenance"]})

    goldens = load_file(str(family.folder / GOLDENS))
    for path in job["paths"]:
        _require_agreement(family, path, goldens)
    for trait, switch_off in job["traits"].items():
        outputs = _outputs_with_config(family, switch_off, first_path)
        gap = tolerance.difference(outputs, goldens[GOLDEN_OUTPUTS])
        if gap < _CLEAR_MARGIN:
            raise Stop(Status.MISMATCH, f"switching {trait} off moves the logits by only {gap:.2g}")


def _draw_weights(family: Family, norm_mean: float) -> None:
    """Write the weights. Every tensor is drawn from its name, and none by the release."""
    config = transformers.AutoConfig.from_pretrained(str(family.folder))
    model = loading.model_class(family)(config)
    saved = model.state_dict()
    # A router's correction bias is a buffer, yet it is learned and saved like a parameter.
    learned_buffers = [
        (name, buffer)
        for name, buffer in model.named_buffers()
        if name in saved and name.endswith("_bias")
    ]
    weights = {
        name: _draw_tensor(name, tensor.shape, norm_mean)
        for name, tensor in [*model.named_parameters(), *learned_buffers]
    }
    save_file(weights, str(family.folder / WEIGHTS), {"format": "pt"})


def _draw_tensor(name: str, shape: torch.Size, norm_mean: float) -> Tensor:
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    values = torch.randn(shape, generator=generator) * _SPREAD
    is_norm_weight = len(shape) == 1 and name.endswith("weight")
    if is_norm_weight:
        values += norm_mean
    return (values * _GRID).round().clamp(1 - 2 * _GRID, 2 * _GRID - 1) / _GRID


def _measure(family: Family, path: str) -> dict[str, Tensor]:
    """Return what a goldens file holds: the outputs, and a gradient for each parameter."""
    model = loading.load(family, path, "float32", "cpu")
    outputs = family.task.usual_outputs(model, "cpu")
    return {GOLDEN_OUTPUTS: outputs, **gradients.measure(family.task, model, "cpu")}


def _require_agreement(family: Family, path: str, goldens: dict[str, Tensor]) -> None:
    """Exit unless this release gives the goldens on that attention path."""
    measured, expected = _measure(family, path), dict(goldens)
    outputs, expected_outputs = measured.pop(GOLDEN_OUTPUTS), expected.pop(GOLDEN_OUTPUTS)
    output_gap = tolerance.difference(outputs, expected_outputs) / tolerance.size(expected_outputs)
    gap = max(output_gap, gradients.worst_difference(measured, expected).share)
    if gap > tolerance.allowed("float32", scale=1.0, eager_noise=0.0, tiny=True):
        raise Stop(
            Status.MISMATCH, f"{path} disagrees with the first witness by {gap:.2g} (relative)"
        )


def _outputs_with_config(family: Family, changes: dict[str, Any], path: str) -> Tensor:
    with scratch_folder() as folder:
        changed = Family(family.name, Path(folder))
        for file in (WEIGHTS, RECIPE):
            shutil.copy(family.folder / file, folder)
        config = json.dumps({**family.config, **changes})
        (changed.folder / CONFIG).write_text(config, encoding="utf-8")
        return changed.task.usual_outputs(loading.load(changed, path, "float32", "cpu"), "cpu")
