"""The small attention problem that a probe solves, and its plain solution."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

LENGTH = 128
HEADS = 4
WINDOW = 8
SOFTCAP = 2.0


@dataclass(frozen=True)
class Problem:
    """Causal attention over tensors of shape (batch, position, head, head dim).

    `features` names what is asked for besides, such as "softcap" or "sliding_window". With "gqa",
    keys and values have fewer heads than queries.
    """

    query: Tensor
    key: Tensor
    value: Tensor
    features: frozenset[str]

    @property
    def alibi_slopes(self) -> Tensor:
        """Return how much each head's scores fall for each step of distance."""
        return 2.0 ** -torch.arange(1, HEADS + 1, device=self.query.device, dtype=torch.float32)

    @property
    def needs_mask(self) -> bool:
        """Say whether a kernel's own causal switch is not enough."""
        return not self.features.isdisjoint({"sliding_window", "alibi", "attn_mask"})

    def bias(self) -> Tensor:
        """Return causality, the window, ALiBi and an arbitrary mask as one term of the scores."""
        positions = torch.arange(LENGTH, device=self.query.device)
        distance = positions[:, None] - positions
        hidden = distance < 0
        if "sliding_window" in self.features:
            hidden |= distance >= WINDOW
        if "attn_mask" in self.features:
            hidden |= distance % 2 == 1  # a pattern that no kernel has built in
        bias = torch.zeros(HEADS, LENGTH, LENGTH, device=self.query.device)
        if "alibi" in self.features:
            bias = -self.alibi_slopes[:, None, None] * distance
        return bias.masked_fill(hidden, -math.inf)[None].to(self.query.dtype)

    def heads_first(self, *, repeat: bool) -> list[Tensor]:
        """Return query, key and value as (batch, head, position, head dim).

        `repeat` copies grouped keys and values, for a kernel that needs one for each query head.
        """
        tensors = [tensor.transpose(1, 2) for tensor in (self.query, self.key, self.value)]
        if repeat:
            return [tensor.repeat_interleave(HEADS // tensor.shape[1], 1) for tensor in tensors]
        return tensors

    def options(self, **by_feature: dict[str, Any]) -> dict[str, Any]:
        """Given a kernel's keyword arguments for each feature, return those that are needed."""
        options = {}
        for feature in self.features:
            options.update(by_feature.get(feature, {}))
        return options


def plain_attention(problem: Problem) -> Tensor:
    """Solve the problem by the textbook formula."""
    query, key, value = problem.heads_first(repeat=True)
    scores = query @ key.transpose(2, 3) / math.sqrt(query.shape[-1])
    if "softcap" in problem.features:
        scores = SOFTCAP * torch.tanh(scores / SOFTCAP)
    shares = (scores + problem.bias()).float().softmax(-1).to(value.dtype)
    return (shares @ value).transpose(1, 2)
