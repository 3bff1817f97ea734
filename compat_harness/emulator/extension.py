"""Builds the module that takes the place of `flash_attn_2_cuda`.

It has the real module's functions, and gives results of the same shapes. The plain functions take
a batch of equal sequences. The `varlen` ones take sequences end to end, with a tensor of where each
starts. Either way the work is done one sequence at a time, by `kernel.py`.

A call's arguments travel as one namespace, under the names that `signatures.py` explains.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, Iterator

import torch
from packaging.version import Version
from torch import Tensor

from compat_harness.cells import Status, Stop
from compat_harness.emulator import kernel, refusals, signatures

NAME = "flash_attn_2_cuda"
# The values of the arguments that some functions, or some releases, do not have.
_ABSENT = {
    "slopes": None,
    "starts_q": None,
    "used_k": None,
    "leftpad_k": None,
    "block_table": None,
    "softcap": 0.0,
}


def build(version: Version) -> ModuleType:
    """Return the stand-in for this flash-attn release's compiled module."""
    module = ModuleType(NAME)
    for function, names in signatures.declared(version).items():
        setattr(module, function, partial(_call, version, function, names))
    vars(module).update(EMULATED=True, fwd_kvcache=partial(not_emulated, "flash_attn_with_kvcache"))
    return module


def is_in_place() -> bool:
    """Say whether this process's flash-attn runs on the emulator."""
    return hasattr(sys.modules.get(NAME), "EMULATED")


def not_emulated(what: str, *arguments: Any, **options: Any) -> None:
    """Stop the cell, because it needs a part of flash-attn that the emulator lacks."""
    raise Stop(Status.NOT_RUN, f"{what} is not emulated")


def _call(version: Version, function: str, names: list[str], *values: Any) -> list[Any]:
    """Serve one call to one of the module's functions."""
    if len(values) != len(names):
        detail = f"flash-attn {version} passes {len(values)} arguments to {function}"
        raise Stop(Status.NOT_RUN, f"{detail}, and {len(names)} are declared")
    call = SimpleNamespace(**{**_ABSENT, **dict(zip(names, values))})
    if not isinstance(call.dropout, (int, float)):
        raise RuntimeError(f"{function}(): incompatible function arguments: dropout_p is no number")
    if any(value is not None for value in (call.used_k, call.leftpad_k, call.block_table)):
        not_emulated("a paged or partly used KV cache")
    refusals.check(call, version)
    return _forward(call, version) if function.endswith("fwd") else _backward(call)


@dataclass(frozen=True)
class _Sequence:
    """One sequence of a call: a row of the batch or, for a varlen call, a slice of positions."""

    queries: int | slice  # its index into q
    keys: int | slice  # its index into k and v
    options: kernel.Options


def _sequences(call: SimpleNamespace, seed: int) -> Iterator[_Sequence]:
    """Take a call apart into its sequences."""
    query_indices: list[Any] = list(range(len(call.q)))
    key_indices = query_indices
    if call.starts_q is not None:
        query_indices, key_indices = _slices_between(call.starts_q), _slices_between(call.starts_k)

    has_slopes_per_sequence = call.slopes is not None and call.slopes.dim() == 2
    for number, (queries, keys) in enumerate(zip(query_indices, key_indices)):
        options = kernel.Options(
            scale=call.scale,
            causal=call.causal,
            window=(call.left, call.right),
            softcap=call.softcap,
            slopes=call.slopes[number] if has_slopes_per_sequence else call.slopes,
            dropout=call.dropout,
            seed=seed + number,
        )
        yield _Sequence(queries, keys, options)


def _slices_between(starts: Tensor) -> list[slice]:
    bounds = starts.tolist()
    return [slice(start, end) for start, end in zip(bounds, bounds[1:])]


def _forward(call: SimpleNamespace, version: Version) -> list[Any]:
    """Return the output, and what the Python code saves for the backward pass."""
    seed = int(torch.randint(2**31, ())) if call.dropout else 0
    output = torch.zeros_like(call.q)
    totals = _empty_totals(call, version)
    for number, sequence in enumerate(_sequences(call, seed)):
        queries, keys = sequence.queries, sequence.keys
        output[queries], own_totals = kernel.forward(
            call.q[queries], call.k[keys], call.v[keys], sequence.options
        )
        is_end_to_end = totals.dim() == 2
        place = totals[:, queries] if is_end_to_end else totals[number, :, : own_totals.shape[1]]
        place.copy_(own_totals[:, : place.shape[1]])

    dropout_mask, rng_state = call.q.new_empty(0), torch.tensor([seed, 0])
    if version >= Version("2.7"):
        return [output, totals, dropout_mask, rng_state]
    # Older releases pad the head dim themselves, and hand the padded tensors back too.
    return [output, call.q, call.k, call.v, output, totals, dropout_mask, rng_state]


def _empty_totals(call: SimpleNamespace, version: Version) -> Tensor:
    """Return room for the log-sum-exp, whose shape for a varlen call changed in 2.6."""
    heads = call.q.shape[-2]
    if call.starts_q is None:
        batch, positions = call.q.shape[:2]
        return torch.zeros(batch, heads, positions)
    if version < Version("2.6"):
        return torch.zeros(len(call.starts_q) - 1, heads, int(call.longest_q))
    return torch.zeros(heads, len(call.q))


def _backward(call: SimpleNamespace) -> list[Any]:
    """Write the gradients into the tensors that the caller made for them."""
    for gradient in (call.d_q, call.d_k, call.d_v):
        gradient.zero_()
    for sequence in _sequences(call, seed=int(call.rng_state[0])):
        queries, keys = sequence.queries, sequence.keys
        call.d_q[queries], call.d_k[keys], call.d_v[keys] = kernel.backward(
            call.d_out[queries], call.q[queries], call.k[keys], call.v[keys], sequence.options
        )
    return [call.d_q, call.d_k, call.d_v, torch.zeros_like(call.totals)]
