"""Draws a family's weights, and records one release's testimony for its goldens."""

from __future__ import annotations

import json
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor

from compat_harness import loading, passes, tolerance
from compat_harness.families import CONFIG, GOLDENS, RECIPE, WEIGHTS, Family

_SPREAD = 0.2  # default initialisation is too small to show a dropped window or softcap
_GRID = 128  # multiples of 1/128 below 2 are exact in float16 and bfloat16 too
_CLEAR_MARGIN = 0.5  # what switching a trait off must move the logits by, to show in 16 bits


def main(job: dict[str, Any]) -> None:
    """The first witness writes the weights and the goldens; the others must agree with them."""
    family = Family("new", Path(job["folder"]))
    if not family.is_frozen:
        _draw_weights(family, job["norm_mean"])
        testimony = _testify(family, job["paths"][0])
        save_file(testimony, str(family.folder / GOLDENS), {"witnesses": job["provenance"]})
    goldens = load_file(str(family.folder / GOLDENS))
    golden_logits = goldens.pop("logits")
    limit = tolerance.allowed("float32", 1.0, 0.0, tiny=True)
    for path in job["paths"]:
        testimony = _testify(family, path)
        gap = tolerance.difference(testimony.pop("logits"), golden_logits)
        gap /= float(golden_logits.abs().max())
        gap = max(gap, tolerance.gradient_difference(testimony, goldens)[1])
        if gap > limit:
            raise SystemExit(f"{path} disagrees with the first witness by {gap:.2g} (relative)")
    for trait, switch in job["traits"].items():
        gap = tolerance.difference(_logits_with(family, switch, job["paths"][0]), golden_logits)
        if gap < _CLEAR_MARGIN:
            raise SystemExit(f"switching {trait} off moves the logits by only {gap:.2g}")


def _draw_weights(family: Family, norm_mean: float) -> None:
    """Every tensor is drawn here, from its name: none is left to a release's initialisation."""
    config = transformers.AutoConfig.from_pretrained(str(family.folder))
    weights = {}
    model = loading.auto_class(family).from_config(config)
    saved = model.state_dict()
    buffers = [(n, b) for n, b in model.named_buffers() if n in saved and n.endswith("_bias")]
    for name, weight in (*model.named_parameters(), *buffers):
        generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        values = torch.randn(weight.shape, generator=generator) * _SPREAD
        if weight.dim() == 1 and name.endswith("weight"):
            values += norm_mean
        weights[name] = (values * _GRID).round().clamp(1 - 2 * _GRID, 2 * _GRID - 1) / _GRID
    save_file(weights, str(family.folder / WEIGHTS), {"format": "pt"})


def _testify(family: Family, path: str) -> dict[str, Tensor]:
    model = loading.load(family, path, "float32", "cpu")
    return {"logits": passes.usual_logits(model, "cpu"), **passes.gradients(model, "cpu")}


def _logits_with(family: Family, changes: dict[str, Any], path: str) -> Tensor:
    with tempfile.TemporaryDirectory() as name:
        changed = Family(family.name, Path(name))
        for file in (WEIGHTS, RECIPE):
            shutil.copy(family.folder / file, changed.folder)
        config = json.dumps({**family.config, **changes})
        (changed.folder / CONFIG).write_text(config, encoding="utf-8")
        return passes.usual_logits(loading.load(changed, path, "float32", "cpu"), "cpu")
