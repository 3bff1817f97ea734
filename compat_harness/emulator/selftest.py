"""Holds the emulator against plain attention each time it starts, before any check relies on it.

It is called through the installed release's own Python functions, so this also shows that its
arguments are read rightly. Tensors have the shape (position, head, head dim).
"""

from __future__ import annotations

import inspect
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from compat_harness.cells import Status, Stop

# Three sequences. Those with fewer queries than keys test how the causal mask is aligned.
_QUERY_LENGTHS = [7, 3, 1]
_KEY_LENGTHS = [7, 9, 5]
_HEADS = 4
_KEY_HEADS = 2
_HEAD_DIM = 16
_TOLERANCE = 0.01  # as a share of the largest value


def run(flash_attn: ModuleType) -> None:
    """End the checks as `not-run` unless each option of this release gives right results."""
    trials: list[dict[str, Any]] = [
        {},
        {"causal": True, "softmax_scale": 0.5},
        {"causal": True, "window_size": (2, 2)},
        {"window_size": (2, 1)},
        {"causal": True, "softcap": 0.5},
        {"alibi_slopes": torch.tensor([1.0, 0.5, 0.25, 0.125])},
    ]
    accepted = inspect.signature(flash_attn.flash_attn_func).parameters
    for options in trials:
        if options.keys() <= accepted.keys() and not _agrees(flash_attn, options):
            raise Stop(Status.NOT_RUN, f"the emulator failed its self-test with {sorted(options)}")


def _agrees(flash_attn: ModuleType, options: dict[str, Any]) -> bool:
    """Say whether the batched and the varlen function both equal plain attention."""
    generator = torch.Generator().manual_seed(0)

    def draw(lengths: list[int], heads: int) -> Tensor:
        shape = (sum(lengths), heads, _HEAD_DIM)
        return torch.randn(shape, generator=generator).half().requires_grad_()

    query = draw(_QUERY_LENGTHS, _HEADS)
    key, value = draw(_KEY_LENGTHS, _KEY_HEADS), draw(_KEY_LENGTHS, _KEY_HEADS)
    loss_weights = draw(_QUERY_LENGTHS, _HEADS)

    def with_gradients(output: Tensor) -> Tensor:
        """Return an output and the gradients that it leads to, as one flat tensor."""
        loss = (output * loss_weights).sum()
        gradients = torch.autograd.grad(loss, (query, key, value), retain_graph=True)
        return torch.cat([tensor.detach().float().flatten() for tensor in (output, *gradients)])

    plain, batched = [], []
    sequences = zip(query.split(_QUERY_LENGTHS), key.split(_KEY_LENGTHS), value.split(_KEY_LENGTHS))
    for own_query, own_key, own_value in sequences:
        plain.append(_plain(own_query.float(), own_key.float(), own_value.float(), options))
        batch_of_one = (own_query[None], own_key[None], own_value[None])
        batched.append(flash_attn.flash_attn_func(*batch_of_one, **options)[0])
    layout = (
        _starts(_QUERY_LENGTHS),
        _starts(_KEY_LENGTHS),
        max(_QUERY_LENGTHS),
        max(_KEY_LENGTHS),
    )
    varlen = flash_attn.flash_attn_varlen_func(query, key, value, *layout, **options)

    exact = with_gradients(torch.cat(plain))
    errors = [
        (with_gradients(output) - exact).abs().max() for output in (torch.cat(batched), varlen)
    ]
    return all(error <= _TOLERANCE * exact.abs().max() for error in errors)


def _starts(lengths: list[int]) -> Tensor:
    """Return flash-attn's `cu_seqlens` for sequences of these lengths."""
    return torch.tensor([0, *lengths]).cumsum(0).int()


def _plain(queries: Tensor, keys: Tensor, values: Tensor, options: dict[str, Any]) -> Tensor:
    """Attend one query at a time, so that no masking code is shared with the emulator's kernel."""
    keys = keys.repeat_interleave(_HEADS // _KEY_HEADS, 1)
    values = values.repeat_interleave(_HEADS // _KEY_HEADS, 1)
    left, right = options.get("window_size", (len(keys), len(keys)))
    rows = []
    for position, query in enumerate(queries, start=len(keys) - len(queries)):
        last = position if options.get("causal") else min(position + right, len(keys) - 1)
        seen = torch.arange(max(position - left, 0), last + 1)
        scores = (keys[seen] * query).sum(-1) * options.get("softmax_scale", _HEAD_DIM**-0.5)
        if "softcap" in options:
            scores = options["softcap"] * torch.tanh(scores / options["softcap"])
        if "alibi_slopes" in options:
            scores = scores - options["alibi_slopes"] * (seen - position).abs()[:, None]
        rows.append((scores.softmax(0)[..., None] * values[seen]).sum(0))
    return torch.stack(rows)
