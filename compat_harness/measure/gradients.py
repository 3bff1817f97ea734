"""Runs a backward pass, and compares the gradients of two models parameter by parameter."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Dict

import torch
from torch import Tensor

from compat_harness.measure import tolerance
from compat_harness.models.tasks import Task

# Each parameter's gradient, by name, folded to one number for each row so that goldens stay small.
Gradients = Dict[str, Tensor]

# A key bias has a true gradient of zero, so its own size is no yardstick. No parameter is
# measured against less than this share of the model's largest gradient.
_SMALLEST_YARDSTICK = 0.05


def measure(task: Task, model: Any, device: str, *, cache: bool = False) -> Gradients:
    """Return the gradients of the task's loss on its usual inputs, in float32 on the CPU."""
    inputs = task.inputs(model, device)
    outputs = task.call(model, inputs, cache=cache)
    task.loss(outputs, inputs).backward()
    return {
        name: _fold(torch.zeros_like(weight) if weight.grad is None else weight.grad)
        for name, weight in model.named_parameters()
        if weight.requires_grad and weight.numel()
    }


def _fold(gradient: Tensor) -> Tensor:
    rows = torch.atleast_1d(gradient).float().cpu()
    rows = rows.reshape(len(rows), -1)
    # Uneven weights, so that every entry counts and errors of opposite sign do not cancel.
    weights = torch.cos(torch.arange(rows.shape[1], dtype=torch.float64) * 2.4).float()
    return rows @ weights


@dataclass(frozen=True)
class Deviation:
    """How far one parameter's gradient is off, as a share of what it should be."""

    parameter: str
    share: float


def worst_difference(actual: Gradients, expected: Gradients) -> Deviation:
    """Return the parameter whose gradient is furthest off.

    Only the names on both sides count, because a release may rename or fuse tensors as it loads
    them. If there are none, the difference is infinite.
    """
    largest = max(tolerance.size(gradient) for gradient in expected.values())
    smallest_yardstick = max(_SMALLEST_YARDSTICK * largest, 1e-30)
    deviations = []
    for name, gradient in expected.items():
        if name in actual:
            yardstick = max(tolerance.size(gradient), smallest_yardstick)
            share = tolerance.difference(actual[name], gradient) / yardstick
            deviations.append(Deviation(name, share))
    nothing_shared = Deviation("any parameter", math.inf)
    return max(deviations, key=lambda deviation: deviation.share, default=nothing_shared)
