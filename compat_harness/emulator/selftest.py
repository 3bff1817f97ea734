"""Holds the emulator, reached through the release's own functions, to plain attention."""

from __future__ import annotations

import inspect
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from compat_harness.cells import Status, Stop

_LENGTHS = ((7, 7), (3, 9), (1, 5))  # queries and keys; unequal ones test the causal alignment
_HEADS, _HEAD_DIM, _TOLERANCE = 4, 16, 0.01


def _plain(q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Tensor:
    """One query at a time, so that it shares no masking code with the kernel."""
    k, v = (each.repeat_interleave(_HEADS // each.shape[1], 1) for each in (k, v))
    left, right = options.get("window_size", (len(k), len(k)))
    rows = []
    for position, query in enumerate(q, start=len(k) - len(q)):
        last = position if options.get("causal") else min(position + right, len(k) - 1)
        seen = torch.arange(max(position - left, 0), last + 1)
        scores = (k[seen] * query).sum(-1) * options.get("softmax_scale", _HEAD_DIM**-0.5)
        if "softcap" in options:
            scores = options["softcap"] * torch.tanh(scores / options["softcap"])
        if "alibi_slopes" in options:
            scores = scores - options["alibi_slopes"] * (seen - position).abs()[:, None]
        rows.append((scores.softmax(0)[..., None] * v[seen]).sum(0))
    return torch.stack(rows)


def _errors(flash_attn: ModuleType, options: dict[str, Any]) -> list[float]:
    generator = torch.Generator().manual_seed(0)
    queries, keys = (list(each) for each in zip(*_LENGTHS))
    q, k, v, weights = (
        torch.randn(sum(lengths), heads, _HEAD_DIM, generator=generator).half().requires_grad_()
        for lengths, heads in ((queries, _HEADS), (keys, 2), (keys, 2), (queries, _HEADS))
    )
    parts = list(zip(q.split(queries), k.split(keys), v.split(keys)))
    starts = (torch.tensor([0, *lengths]).cumsum(0).int() for lengths in (queries, keys))
    outputs = [
        torch.cat([_plain(a.float(), b.float(), c.float(), options) for a, b, c in parts]),
        torch.cat([flash_attn.flash_attn_func(*(t[None] for t in p), **options)[0] for p in parts]),
        flash_attn.flash_attn_varlen_func(q, k, v, *starts, max(queries), max(keys), **options),
    ]
    results = []
    for output in outputs:
        gradients = torch.autograd.grad((output * weights).sum(), (q, k, v), retain_graph=True)
        results.append(
            torch.cat([each.detach().float().flatten() for each in (output, *gradients)])
        )
    exact, *emulated = results
    return [float((each - exact).abs().max() / exact.abs().max()) for each in emulated]


def run(flash_attn: ModuleType) -> None:
    accepted = inspect.signature(flash_attn.flash_attn_func).parameters
    trials: list[dict[str, Any]] = [
        {},
        {"causal": True, "softmax_scale": 0.5},
        {"causal": True, "window_size": (2, 2)},
        {"window_size": (2, 1)},
        {"causal": True, "softcap": 0.5},
        {"alibi_slopes": torch.tensor([1.0, 0.5, 0.25, 0.125])},
    ]
    for options in (each for each in trials if each.keys() <= accepted.keys()):
        if not all(error <= _TOLERANCE for error in _errors(flash_attn, options)):
            raise Stop(Status.NOT_RUN, f"the emulator failed its self-test with {sorted(options)}")
