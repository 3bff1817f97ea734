"""Builds the module that takes the place of `flash_attn_2_cuda`, flash-attn's compiled kernels.

The plain functions take a batch of equal sequences. The `varlen` ones take sequences end to end,
with a tensor of where each starts. A call that is wrong on a GPU is meant to be wrong here too.
A call's arguments travel as one namespace, under the names that `signatures.py` gives them.
"""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, Iterator

import torch
from packaging.version import Version
from torch import Tensor

from compat_harness.cells import Status, Stop
from compat_harness.emulator import kernel, launch, refusals, signatures

NAME = "flash_attn_2_cuda"
# The values of the arguments that some functions, or some releases, do not have.
_ABSENT = {
    "slopes": None,
    "cu_seqlens_q": None,
    "used_k": None,
    "leftpad_k": None,
    "block_table": None,
    "softcap": 0.0,
    "zero_tensors": False,
}
# The arguments that must be whole numbers, each with the name that flash-attn's users know.
_INTEGERS = {
    "max_seqlen_q": "max_seqlen_q",
    "max_seqlen_k": "max_seqlen_k",
    "left": "window_size",
    "right": "window_size",
}
# What stands for uninitialised memory. A GPU's may happen to look right, and NaN never does.
_GARBAGE = math.nan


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
    """End the running check as `not-run`, since it needs something that the emulator lacks."""
    raise Stop(Status.NOT_RUN, f"{what} is not emulated")


def _call(version: Version, function: str, names: list[str], *values: Any) -> list[Any]:
    if len(values) != len(names):
        detail = f"flash-attn {version} passes {len(values)} arguments to {function}"
        raise Stop(Status.NOT_RUN, f"{detail}, and {len(names)} are declared")
    call = SimpleNamespace(**{**_ABSENT, **dict(zip(names, values))})
    _read_numbers(call, function)
    if any(value is not None for value in (call.used_k, call.leftpad_k, call.block_table)):
        not_emulated("a paged or partly used KV cache")
    refusals.check(call, version)
    if call.cu_seqlens_q is None:
        call.max_seqlen_q, call.max_seqlen_k = call.q.shape[1], call.k.shape[1]
    return _forward(call, version) if function.endswith("fwd") else _backward(call, version)


def _read_numbers(call: SimpleNamespace, function: str) -> None:
    """Convert the numeric arguments as the real module's bindings do, or refuse them."""
    if not isinstance(call.dropout, (int, float)):
        raise RuntimeError(f"{function}(): incompatible function arguments: dropout_p is no number")
    for name, real_name in _INTEGERS.items():
        value = getattr(call, name, 0)
        if value is None or isinstance(value, float):
            raise TypeError(f"{function}(): incompatible function arguments: {real_name} is no int")
        setattr(call, name, int(value))  # callers often pass a tensor of one element


@dataclass(frozen=True)
class _Sequence:
    """One sequence of a call: a row of the batch or, for a varlen call, a slice of positions."""

    queries: int | slice  # its index into q
    keys: int | slice  # its index into k and v
    options: kernel.Options


def _sequences(call: SimpleNamespace, window: tuple[int, int], seed: int) -> Iterator[_Sequence]:
    query_indices: list[Any] = list(range(len(call.q)))
    key_indices = query_indices
    if call.cu_seqlens_q is not None:
        query_indices, key_indices = (
            _slices_between(call.cu_seqlens_q),
            _slices_between(call.cu_seqlens_k),
        )

    has_slopes_per_sequence = call.slopes is not None and call.slopes.dim() == 2
    for number, (queries, keys) in enumerate(zip(query_indices, key_indices)):
        options = kernel.Options(
            scale=call.scale,
            window=window,
            softcap=call.softcap,
            slopes=call.slopes[number] if has_slopes_per_sequence else call.slopes,
            dropout=call.dropout,
            seed=seed + number,
        )
        yield _Sequence(queries, keys, options)


def _slices_between(starts: Tensor) -> list[slice]:
    bounds = starts.tolist()
    return [slice(start, end) for start, end in zip(bounds, bounds[1:])]


def _unwritten(call: SimpleNamespace) -> float:
    """Return the value of a row that the kernel never writes."""
    return 0.0 if call.zero_tensors else _GARBAGE


def _forward(call: SimpleNamespace, version: Version) -> list[Any]:
    """Return the output, and what the Python code saves for the backward pass."""
    if launch.takes_one_row_per_sequence(call, version):
        _assign_one_row_per_sequence(call)
    seed = int(torch.randint(2**31, ())) if call.dropout else 0
    totals = _empty_totals(call, version)
    if call.max_seqlen_k == 0 and version >= Version("2.4.1"):  # no kernel is launched
        output = torch.zeros_like(call.q)
        totals.fill_(math.inf)
    else:
        output = _attend(call, launch.forward_window(call, version), seed, totals)

    dropout_mask, rng_state = call.q.new_empty(0), torch.tensor([seed, 0])
    if version >= Version("2.7"):
        return [output, totals, dropout_mask, rng_state]
    # Older releases pad the head dim themselves, and hand the padded tensors back too.
    return [output, call.q, call.k, call.v, output, totals, dropout_mask, rng_state]


def _assign_one_row_per_sequence(call: SimpleNamespace) -> None:
    """Replace `cu_seqlens_q` as the real shortcut for decoding does: one query to a sequence."""
    batch, key_heads = len(call.cu_seqlens_q) - 1, call.k.shape[-2]
    heads, head_dim = call.q.shape[-2:]
    # Done only for its error: the real module does this reshape, and fails so on other row counts.
    call.q.reshape(batch, key_heads, heads // key_heads, head_dim)
    call.cu_seqlens_q = torch.arange(batch + 1)
    launch.stop_if_keys_may_be_cut(int(call.cu_seqlens_k.diff().max()), call.max_seqlen_k, head_dim)


def _attend(call: SimpleNamespace, window: tuple[int, int], seed: int, totals: Tensor) -> Tensor:
    """Return the output, and write the log-sum-exp into `totals`."""
    refusals.check_launch(call.max_seqlen_q)
    output = torch.full_like(call.q, _unwritten(call))
    for number, sequence in enumerate(_sequences(call, window, seed)):
        queries, keys = sequence.queries, sequence.keys
        own_output, own_totals = kernel.forward(
            call.q[queries], call.k[keys], call.v[keys], sequence.options
        )
        rows, _, head_dim = own_output.shape
        reached = launch.rows_reached(
            rows, call.max_seqlen_q, head_dim, launch.FORWARD_QUERY_BLOCKS
        )
        output[queries][:reached] = own_output[:reached]

        is_end_to_end = totals.dim() == 2  # see `_empty_totals` for the two layouts
        place = (totals[:, queries] if is_end_to_end else totals[number])[:, :reached]
        place.copy_(own_totals[:, : place.shape[1]])
    return output


def _empty_totals(call: SimpleNamespace, version: Version) -> Tensor:
    """Return room for the log-sum-exp, whose shape for a varlen call changed in 2.6."""
    heads = call.q.shape[-2]
    if call.cu_seqlens_q is None:
        return torch.full((len(call.q), heads, call.max_seqlen_q), _GARBAGE)
    if version < Version("2.6"):
        return torch.full((len(call.cu_seqlens_q) - 1, heads, call.max_seqlen_q), _GARBAGE)
    return torch.full((heads, len(call.q)), _GARBAGE)


def _backward(call: SimpleNamespace, version: Version) -> list[Any]:
    """Write the gradients into the tensors that the caller made for them."""
    if call.max_seqlen_q > 0:
        refusals.check_launch(call.max_seqlen_k)
    for gradient in (call.d_q, call.d_k, call.d_v):
        gradient.fill_(_unwritten(call))
    window = launch.backward_window(call, version)
    for sequence in _sequences(call, window, seed=int(call.rng_state[0])):
        queries, keys = sequence.queries, sequence.keys
        if _has_sound_gradients(call, version, len(call.q[queries]), len(call.k[keys])):
            call.d_q[queries], call.d_k[keys], call.d_v[keys] = kernel.backward(
                call.d_out[queries], call.q[queries], call.k[keys], call.v[keys], sequence.options
            )
        else:
            call.d_q[queries] = call.d_k[keys] = call.d_v[keys] = _GARBAGE
    return [call.d_q, call.d_k, call.d_v, torch.zeros_like(call.totals)]


def _has_sound_gradients(call: SimpleNamespace, version: Version, queries: int, keys: int) -> bool:
    """Say whether the real backward pass is right for a sequence of this many queries and keys."""
    if call.softcap > 0 and version < Version("2.6.2"):
        return False  # its kernel knows no softcap, and takes the cap for the softmax scale
    if queries > call.max_seqlen_q and version < Version("2.6"):
        return False  # the saved log-sum-exp has `max_seqlen_q` places a head, so heads overlapped
    masks_differ = launch.forward_window(call, version) != launch.backward_window(call, version)
    if masks_differ and queries > 1:
        return False  # it divides by the forward pass's sums, which were over other keys

    head_dim = call.q.shape[-1]
    return (queries, keys) == (
        launch.rows_reached(queries, call.max_seqlen_q, head_dim, launch.BACKWARD_QUERY_BLOCKS),
        launch.rows_reached(keys, call.max_seqlen_k, head_dim, launch.BACKWARD_KEY_BLOCKS),
    )
