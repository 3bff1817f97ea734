"""Computes, in plain torch, what flash-attn 2's kernels compute for one sequence.

Queries, keys and values have the shape (position, head, head dim). Keys and values may have fewer
heads than queries. In the einsum formulas, `q` and `k` are positions, `h` heads and `d` head dim.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

UNLIMITED = -1  # how flash-attn says that a window has no edge on one side


@dataclass(frozen=True)
class Options:
    """Everything about a call other than its tensors."""

    scale: float
    # How far a query sees, left and right. Causal attention has 0 on the right.
    window: tuple[int, int] = (UNLIMITED, UNLIMITED)
    softcap: float = 0.0  # 0 for none
    slopes: Tensor | None = None  # ALiBi's, one for each head
    dropout: float = 0.0
    seed: int = 0  # the backward pass must drop the same scores as the forward pass


def forward(query: Tensor, key: Tensor, value: Tensor, options: Options) -> tuple[Tensor, Tensor]:
    """Return the output, and the log-sum-exp of the scores as (head, query)."""
    scores = _biased_and_masked(_capped_scores(query, key, options), options)
    weights = _softmax(scores) * _dropout_factors(scores, options)
    output = torch.einsum("hqk,khd->qhd", weights, _per_query_head(value, query))
    totals = scores.logsumexp(-1)
    # The real kernel marks a query that sees no key with plus infinity.
    return output, totals.masked_fill(totals.isneginf(), math.inf)


def backward(
    d_output: Tensor, query: Tensor, key: Tensor, value: Tensor, options: Options
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of query, key and value, given that of the output.

    They come from the chain rule written out, because from flash-attn 2.7 this runs inside a
    torch custom op, where autograd is off.
    """
    capped = _capped_scores(query, key, options)
    scores = _biased_and_masked(capped, options)
    weights, kept = _softmax(scores), _dropout_factors(scores, options)
    d_output = d_output.float()

    d_weights = torch.einsum("qhd,khd->hqk", d_output, _per_query_head(value, query)) * kept
    d_scores = weights * (d_weights - (d_weights * weights).sum(-1, keepdim=True))
    if options.softcap > 0:
        d_scores = d_scores * (1 - (capped / options.softcap) ** 2)  # the slope of tanh
    d_scores = d_scores * options.scale

    d_query = torch.einsum("hqk,khd->qhd", d_scores, _per_query_head(key, query))
    d_key = torch.einsum("hqk,qhd->khd", d_scores, query.float())
    d_value = torch.einsum("hqk,qhd->khd", weights * kept, d_output)
    # Each key head served a group of query heads, and gets the sum of their gradients.
    groups = (key.shape[1], query.shape[1] // key.shape[1])
    return d_query, d_key.unflatten(1, groups).sum(2), d_value.unflatten(1, groups).sum(2)


def _per_query_head(tensor: Tensor, query: Tensor) -> Tensor:
    """Repeat the heads of keys or values, until there is one for each query head."""
    return tensor.float().repeat_interleave(query.shape[1] // tensor.shape[1], 1)


def _capped_scores(query: Tensor, key: Tensor, options: Options) -> Tensor:
    """Return the scaled scores as (head, query, key), squashed by the softcap if there is one."""
    products = torch.einsum("qhd,khd->hqk", query.float(), _per_query_head(key, query))
    scores = products * options.scale
    if options.softcap > 0:
        return torch.tanh(scores / options.softcap) * options.softcap
    return scores


def _biased_and_masked(scores: Tensor, options: Options) -> Tensor:
    """Add ALiBi, and hide the keys that lie outside each query's window."""
    _, queries, keys = scores.shape
    # Masks are aligned to the bottom right: the last query sits at the last key.
    query_positions = torch.arange(queries) + keys - queries
    steps_behind = query_positions[:, None] - torch.arange(keys)
    if options.slopes is not None:
        scores = scores - options.slopes[:, None, None] * steps_behind.abs()

    left, right = options.window
    if left >= 0:
        scores = scores.masked_fill(steps_behind > left, -math.inf)
    if right >= 0:
        scores = scores.masked_fill(-steps_behind > right, -math.inf)
    return scores


def _softmax(scores: Tensor) -> Tensor:
    """Return the softmax, with zeros for a query that sees no key. A NaN in the inputs stays."""
    return scores.softmax(-1).masked_fill(scores.isneginf().all(-1, keepdim=True), 0.0)


def _dropout_factors(scores: Tensor, options: Options) -> Tensor | float:
    """Return 0 for each dropped weight, and for the others the factor that keeps their mean."""
    if not options.dropout:
        return 1.0
    draws = torch.rand(scores.shape, generator=torch.Generator().manual_seed(options.seed))
    return (draws >= options.dropout) / (1 - options.dropout)
