"""Measures how far one attention path is from plain attention in float64."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from compat_harness.probe import calls
from compat_harness.probe.problem import HEADS, LENGTH, Problem

_SPREAD = 1.5  # large enough that the scores reach the softcap


def error_of(module: Any, job: dict[str, Any]) -> float:
    """Return the largest error in the output or, in training, a gradient, as a share of it."""
    features = frozenset(job["features"])
    key_heads = HEADS // 2 if "gqa" in features else HEADS
    generator = torch.Generator().manual_seed(0)

    def draw(heads: int) -> Tensor:
        """Draw values that are already rounded, so that both sides get the very same ones."""
        values = torch.randn(1, LENGTH, heads, job["head_dim"], generator=generator) * _SPREAD
        return values.to(getattr(torch, job["dtype"]))

    drawn = [draw(HEADS), draw(key_heads), draw(key_heads)]
    output_gradient = draw(HEADS)

    def solve(path: str, **placement: Any) -> list[Tensor]:
        """Return a path's output and, in training, the gradients of query, key and value."""
        query, key, value = (
            tensor.to(**placement).clone().requires_grad_(job["train"]) for tensor in drawn
        )
        output = calls.attend(module, path, Problem(query, key, value, features))
        results = [output]
        if job["train"]:
            results += torch.autograd.grad(output, (query, key, value), output_gradient.to(output))
        return [result.detach().float().cpu() for result in results]

    measured = solve(job["path"], device=job["device"])
    exact = solve("eager", device="cpu", dtype=torch.float64)
    return max(_error_share(actual, expected) for actual, expected in zip(measured, exact))


def _error_share(actual: Tensor, expected: Tensor) -> float:
    share = float((actual - expected).abs().max() / expected.abs().max())
    return share if math.isfinite(share) else math.inf
