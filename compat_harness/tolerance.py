"""How far two results may differ before one of them is wrong."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Iterable

import torch
from torch import Tensor

from compat_harness.cells import Outcome, Status
from compat_harness.passes import Gradients

# All are shares of the largest expected value.
_FLOAT32_TINY = 1e-4
_FLOAT32_REAL = 3e-4  # rounding grows with depth and width
_FLOOR_IN_EPSILONS = 8
_CEILING_IN_EPSILONS = 64  # so that a fault in eager's 16-bit path cannot excuse itself
_NOISE_MULTIPLE = 4


def allowed(dtype: str, scale: float, eager_noise: float, *, tiny: bool) -> float:
    """The tolerance for values up to `scale`; `eager_noise` is eager's error against float32."""
    if dtype == "float32":
        return scale * (_FLOAT32_TINY if tiny else _FLOAT32_REAL)
    epsilon = scale * float(torch.finfo(getattr(torch, dtype)).eps)
    limit = max(_NOISE_MULTIPLE * eager_noise, epsilon * _FLOOR_IN_EPSILONS)
    # Where eager itself fails in this type, its noise is infinite and only the ceiling is left.
    return min(limit, epsilon * _CEILING_IN_EPSILONS) if tiny or math.isinf(limit) else limit


def is_finite(result: Tensor | Gradients) -> bool:
    tensors = result.values() if isinstance(result, dict) else [result]
    return all(bool(tensor.isfinite().all()) for tensor in tensors)


def difference(actual: Tensor, expected: Tensor) -> float:
    """The largest difference; infinite for another shape or a value that is not finite."""
    if actual.shape != expected.shape:
        return math.inf
    largest = float((actual - expected).abs().max())
    return largest if math.isfinite(largest) else math.inf


def gradient_difference(actual: Gradients, expected: Gradients) -> tuple[str, float]:
    """The worst parameter, and its difference as a share of its own gradient.

    Only shared names count: a release may rename or fuse tensors as it loads them.
    """
    # A key bias has a true gradient of zero, so its own size is no yardstick.
    least = 0.05 * max(float(gradient.abs().max()) for gradient in expected.values())
    shares = {
        name: difference(actual[name], gradient) / max(float(gradient.abs().max()), least, 1e-30)
        for name, gradient in expected.items()
        if name in actual
    }
    return max(shares.items(), key=lambda item: item[1], default=("any parameter", math.inf))


@dataclass(frozen=True)
class Comparison:
    subject: str
    difference: float
    tolerance: float

    @property
    def holds(self) -> bool:
        return self.difference <= self.tolerance


def verdict(comparisons: Iterable[Comparison]) -> Outcome:
    """The outcome of the worst comparison."""
    worst = max(comparisons, key=lambda each: (not each.holds, each.difference))
    if math.isinf(worst.difference):
        return Outcome(Status.MISMATCH, f"{worst.subject}: not finite, or of another shape")
    return Outcome(
        Status.PASS if worst.holds else Status.MISMATCH,
        f"{worst.subject}: off by {worst.difference:.2g}, tolerance {worst.tolerance:.2g}",
        worst.difference,
        worst.tolerance,
    )
