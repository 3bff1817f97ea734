"""Finds the first module whose output differs between two forward passes.

Releases rename, move and fuse modules. So a module is matched by the end of its name and the size
of its output. One with no match is passed over, and the module around it answers for it.
"""

from __future__ import annotations

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, Iterator, Sequence

import torch

from compat_harness.diff.closeness import TOLERANCE, distance, fold

_NUMBERS_KEPT = 61
# A difference is smaller where it starts than where it is noticed.
_MODULE_TOLERANCE = TOLERANCE / 10


@dataclass(frozen=True)
class ModuleCall:
    """One call of one module."""

    name: str
    size: int
    numbers: list[float]  # a fold of its first output


@contextmanager
def tracing(model: Any, without_padding: Callable[[Any], Any]) -> Iterator[list[ModuleCall]]:
    """Yield a list that fills with the model's calls, in the order in which they end."""
    calls: list[ModuleCall] = []

    def note(name: str, module: Any, inputs: Any, output: Any) -> None:
        if isinstance(output, dict):
            output = tuple(output.values())
        if isinstance(output, (tuple, list)) and output:
            output = output[0]
        if torch.is_tensor(output) and output.is_floating_point() and not output.is_nested:
            flat = without_padding(output).float().flatten()
            # A mask's infinities would make even equal outputs seem to differ.
            numbers = fold(flat, _NUMBERS_KEPT).nan_to_num(0, 0, 0)
            calls.append(ModuleCall(name, len(flat), numbers.tolist()))

    named = [(name, module) for name, module in model.named_modules() if name]
    hooks = [module.register_forward_hook(partial(note, name)) for name, module in named]
    try:
        yield calls
    finally:
        for hook in hooks:
            hook.remove()


def first_difference(before: Sequence[ModuleCall], after: Sequence[ModuleCall]) -> str | None:
    """Return the module in which a lasting difference starts, by its name in `after`."""
    partners = dict(zip(_keys(after), after))
    pairs = [(call, partners[key]) for key, call in zip(_keys(before), before) if key in partners]
    agree = [_agree(old, new) for old, new in pairs]
    for index, (_, new) in enumerate(pairs):
        if not agree[index] and not _is_absorbed(index, pairs, agree):
            return new.name
    return None


def _agree(old: ModuleCall, new: ModuleCall) -> bool:
    return distance(torch.tensor(old.numbers), torch.tensor(new.numbers)) <= _MODULE_TOLERANCE


def _is_absorbed(
    index: int, pairs: Sequence[tuple[ModuleCall, ModuleCall]], agree: Sequence[bool]
) -> bool:
    """Say whether a module around this one agrees, so that only their division of work moved."""
    name = pairs[index][0].name
    around: dict[str, bool] = {}
    for later in range(index + 1, len(pairs)):
        outer = pairs[later][0].name
        if name.startswith(f"{outer}."):
            around.setdefault(outer, agree[later])  # its first call to end is the one around ours
    return any(around.values())


def _keys(calls: Sequence[ModuleCall]) -> list[tuple[str, int, int]]:
    """Return for each call the end of its name, its size, and how many such came before."""
    counts: Counter[tuple[str, int]] = Counter()
    keys = []
    for call in calls:
        parts = call.name.split(".")
        numbered = [index for index, part in enumerate(parts) if part.isdigit()]
        # `model.language_model.layers.3.mlp` becomes `3.mlp`.
        kind = (".".join(parts[numbered[0] if numbered else -1 :]), call.size)
        keys.append((*kind, counts[kind]))
        counts[kind] += 1
    return keys
