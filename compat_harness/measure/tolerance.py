"""Measures how far two tensors are apart, and decides how far rounding alone could take them."""

from __future__ import annotations

import math
from typing import Mapping

import torch
from torch import Tensor

# In float32 the tolerance is a fixed share of the largest expected value.
_FLOAT32_TINY = 1e-4
_FLOAT32_REAL = 3e-4  # rounding grows with depth and width
# In 16 bits it is a multiple of eager's own rounding error, within bounds. The bounds are counted
# in the dtype's epsilons.
_NOISE_MULTIPLE = 4
_FLOOR_IN_EPSILONS = 8
_CEILING_IN_EPSILONS = 64  # so that a fault in eager's 16-bit path cannot excuse itself


def allowed(dtype: str, scale: float, eager_noise: float, *, tiny: bool) -> float:
    """Return the largest difference that still counts as equal.

    `scale` is the largest expected value. `eager_noise` is how far eager in this dtype is from
    eager in float32, and is infinite if eager fails. `tiny` is false for real weights.
    """
    if dtype == "float32":
        return scale * (_FLOAT32_TINY if tiny else _FLOAT32_REAL)
    epsilon = scale * float(torch.finfo(getattr(torch, dtype)).eps)
    limit = max(_NOISE_MULTIPLE * eager_noise, _FLOOR_IN_EPSILONS * epsilon)
    # Deep real models can honestly exceed the ceiling, so it binds them only if eager failed.
    if tiny or math.isinf(limit):
        return min(limit, _CEILING_IN_EPSILONS * epsilon)
    return limit


def is_finite(result: Tensor | Mapping[str, Tensor]) -> bool:
    """Say whether a tensor, or every tensor of a mapping, is free of NaN and infinity."""
    tensors = result.values() if isinstance(result, Mapping) else [result]
    return all(bool(tensor.isfinite().all()) for tensor in tensors)


def size(tensor: Tensor) -> float:
    """Return the largest magnitude in a tensor."""
    return float(tensor.abs().max())


def difference(actual: Tensor, expected: Tensor) -> float:
    """Return the largest difference. It is infinite for another shape, or a value not finite."""
    if actual.shape != expected.shape:
        return math.inf
    largest = size(actual - expected)
    return largest if math.isfinite(largest) else math.inf
