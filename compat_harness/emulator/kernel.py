"""What flash-attn 2 computes for one sequence. Tensors are (position, head, head dim)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Options:
    scale: float
    causal: bool = False
    window: tuple[int, int] = (-1, -1)
    softcap: float = 0.0
    slopes: Tensor | None = None
    dropout: float = 0.0
    seed: int = 0


def _per_query_head(tensor: Tensor, heads: int) -> Tensor:
    return tensor.float().repeat_interleave(heads // tensor.shape[1], 1)


def _scores(q: Tensor, k: Tensor, options: Options) -> tuple[Tensor, Tensor | float]:
    """The masked scores, (head, query, key), and their slope against the uncapped ones."""
    scores = torch.einsum("qhd,khd->hqk", q.float(), _per_query_head(k, q.shape[1])) * options.scale
    slope: Tensor | float = 1.0
    if options.softcap > 0:
        squashed = torch.tanh(scores / options.softcap)
        scores, slope = squashed * options.softcap, 1 - squashed**2
    # Masks are aligned to the bottom right: the last query sits at the last key.
    behind = (torch.arange(len(q))[:, None] + len(k) - len(q)) - torch.arange(len(k))
    if options.slopes is not None:
        scores = scores - options.slopes[:, None, None] * behind.abs()
    left, right = options.window[0], 0 if options.causal else options.window[1]
    hidden = ((behind > left) & (left >= 0)) | ((-behind > right) & (right >= 0))
    return scores.masked_fill(hidden, -math.inf), slope


def _shares(scores: Tensor) -> Tensor:
    """A query that sees no key gives zeros. A NaN that came in with the inputs stays."""
    return scores.softmax(-1).masked_fill(scores.isneginf().all(-1, keepdim=True), 0.0)


def _kept(scores: Tensor, options: Options) -> Tensor | float:
    if not options.dropout:
        return 1.0
    draws = torch.rand(scores.shape, generator=torch.Generator().manual_seed(options.seed))
    return (draws >= options.dropout) / (1 - options.dropout)


def forward(q: Tensor, k: Tensor, v: Tensor, options: Options) -> tuple[Tensor, Tensor]:
    """The output, and the log-sum-exp of the scores as (head, query)."""
    scores, _ = _scores(q, k, options)
    shares = _shares(scores) * _kept(scores, options)
    output = torch.einsum("hqk,khd->qhd", shares, _per_query_head(v, q.shape[1]))
    totals = scores.logsumexp(-1)
    return output, totals.masked_fill(totals.isneginf(), math.inf)


def backward(
    d_output: Tensor, q: Tensor, k: Tensor, v: Tensor, options: Options
) -> tuple[Tensor, Tensor, Tensor]:
    """By formula: from 2.7 this runs inside a torch custom op, where autograd is off."""
    scores, slope = _scores(q, k, options)
    shares, kept, heads = _shares(scores), _kept(scores, options), q.shape[1]
    d_shares = torch.einsum("qhd,khd->hqk", d_output.float(), _per_query_head(v, heads)) * kept
    d_scores = shares * (d_shares - (d_shares * shares).sum(-1, keepdim=True))
    d_scores = d_scores * slope * options.scale
    d_q = torch.einsum("hqk,khd->qhd", d_scores, _per_query_head(k, heads))
    d_k = torch.einsum("hqk,qhd->khd", d_scores, q.float())
    d_v = torch.einsum("hqk,qhd->khd", shares * kept, d_output.float())
    groups = (k.shape[1], heads // k.shape[1])
    return d_q, d_k.unflatten(1, groups).sum(2), d_v.unflatten(1, groups).sum(2)
