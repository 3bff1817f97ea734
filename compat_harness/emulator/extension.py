"""A module that takes `flash_attn_2_cuda`'s calls: its arguments, refusals and result shapes."""

from __future__ import annotations

import sys
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, Iterator

import torch
from packaging.version import Version
from torch import Tensor

from compat_harness.cells import Status, Stop
from compat_harness.emulator import kernel, signatures

NAME = "flash_attn_2_cuda"
_OPTIONAL = dict.fromkeys(("slopes", "starts_q", "used_k", "leftpad_k", "block_table"))


def build(version: Version) -> ModuleType:
    module = ModuleType(NAME)
    for function, names in signatures.declared(version).items():
        setattr(module, function, partial(_call, version, function, names))
    vars(module).update(EMULATED=True, fwd_kvcache=partial(not_emulated, "flash_attn_with_kvcache"))
    return module


def is_in_place() -> bool:
    return hasattr(sys.modules.get(NAME), "EMULATED")


def not_emulated(what: str, *arguments: Any, **options: Any) -> None:
    raise Stop(Status.NOT_RUN, f"{what} is not emulated")


def _call(version: Version, function: str, names: list[str], *values: Any) -> list[Any]:
    if len(values) != len(names):
        detail = f"flash-attn {version} passes {len(values)} arguments to {function}"
        raise Stop(Status.NOT_RUN, f"{detail}, and {len(names)} are declared")
    call = SimpleNamespace(**{**_OPTIONAL, "softcap": 0.0, **dict(zip(names, values))})
    if not isinstance(call.dropout, (int, float)):
        raise RuntimeError(f"{function}(): incompatible function arguments: dropout_p is no number")
    if any(each is not None for each in (call.used_k, call.leftpad_k, call.block_table)):
        not_emulated("a paged or partly used KV cache")
    for holds, message in _demands(call, version):
        if not holds:
            raise RuntimeError(message)
    return _forward(call, version) if function.endswith("fwd") else _backward(call)


def _demands(call: SimpleNamespace, version: Version) -> Iterator[tuple[bool, str]]:
    """The real module's checks, in its words where users would search for them."""
    q, k, v, varlen = call.q, call.k, call.v, call.starts_q is not None
    sixteen_bits = q.dtype in (torch.float16, torch.bfloat16)
    yield sixteen_bits, "FlashAttention only support fp16 and bf16 data type"
    yield q.dtype == k.dtype == v.dtype, "query, key and value must have the same dtype"
    yield q.dim() == k.dim() == 4 - varlen, f"q and k must have {4 - varlen} dimensions"
    yield q.shape[-1] <= 256, "FlashAttention forward only supports head dimension at most 256"
    aligned = version < Version("2.7") or q.shape[-1] % 8 == 0
    yield aligned, "query, key and value must have a head_size that is a multiple of 8"
    divides = q.shape[-2] % k.shape[-2] == 0
    yield divides, "Number of heads in key/value must divide number of heads in query"
    alike = k.shape == v.shape and k.shape[-1] == q.shape[-1] and (varlen or len(k) == len(q))
    yield alike, "k and v must have one shape, with the batch and head size of q"
    yield not (call.softcap > 0 and call.dropout), "Softcapping does not support dropout for now"
    is_float = call.slopes is None or call.slopes.dtype == torch.float32
    yield is_float, "ALiBi slopes must have dtype fp32"
    if varlen:
        starts_q, starts_k = call.starts_q, call.starts_k
        yield starts_q.dtype == starts_k.dtype == torch.int32, "cu_seqlens must have dtype int32"
        yield starts_q.shape == starts_k.shape, "cu_seqlens_k must have shape (batch_size + 1)"
        # The real kernel would not refuse this; it would read memory that is not the tensor's.
        yield starts_q.max() <= len(q) and starts_k.max() <= len(k), "cu_seqlens is out of bounds"


def _sequences(call: SimpleNamespace, seed: int) -> Iterator[tuple[Any, Any, kernel.Options]]:
    """For each sequence: its index into q, its index into k and v, and its options."""
    indices: list[tuple[Any, Any]] = [(row, row) for row in range(len(call.q))]
    if call.starts_q is not None:
        qs, ks = call.starts_q.tolist(), call.starts_k.tolist()
        indices = list(zip(map(slice, qs, qs[1:]), map(slice, ks, ks[1:])))
    for number, (queries, keys) in enumerate(indices):
        per_row = call.slopes is not None and call.slopes.dim() == 2
        slopes = call.slopes[number] if per_row else call.slopes
        window = (call.left, call.right)
        settings = (call.causal, window, call.softcap, slopes, call.dropout, seed + number)
        yield queries, keys, kernel.Options(call.scale, *settings)


def _empty_totals(call: SimpleNamespace, version: Version) -> Tensor:
    q, heads = call.q, call.q.shape[-2]
    if call.starts_q is None:
        return torch.zeros(len(q), heads, q.shape[1])
    if version < Version("2.6"):
        return torch.zeros(len(call.starts_q) - 1, heads, int(call.longest_q))
    return torch.zeros(heads, len(q))


def _forward(call: SimpleNamespace, version: Version) -> list[Any]:
    seed = int(torch.randint(2**31, ())) if call.dropout else 0
    # As long as q, whatever cu_seqlens covers.
    out, totals = torch.zeros_like(call.q), _empty_totals(call, version)
    for number, (queries, keys, options) in enumerate(_sequences(call, seed)):
        out[queries], total = kernel.forward(call.q[queries], call.k[keys], call.v[keys], options)
        place = totals[:, queries] if totals.dim() == 2 else totals[number, :, : total.shape[1]]
        place.copy_(total[:, : place.shape[1]])
    rest = [totals, call.q.new_empty(0), torch.tensor([seed, 0])]
    return [out, *rest] if version >= Version("2.7") else [out, call.q, call.k, call.v, out, *rest]


def _backward(call: SimpleNamespace) -> list[Any]:
    for gradient in (call.d_q, call.d_k, call.d_v):
        gradient.zero_()
    for queries, keys, options in _sequences(call, int(call.rng_state[0])):
        inputs = (call.d_out[queries], call.q[queries], call.k[keys], call.v[keys])
        call.d_q[queries], call.d_k[keys], call.d_v[keys] = kernel.backward(*inputs, options)
    return [call.d_q, call.d_k, call.d_v, torch.zeros_like(call.totals)]
