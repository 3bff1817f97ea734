"""Refuses the calls that flash-attn's compiled module refuses.

Plain torch would accept far more, and then a call that fails on a GPU would pass. Where users
would search for an error's text, the words are the real module's.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch
from packaging.version import Version

_LARGEST_HEAD_DIM = 256


def check(call: SimpleNamespace, version: Version) -> None:
    """Raise the `RuntimeError` that the real module would raise for this call, if any."""
    _check_tensors(call, version)
    _require(
        not (call.softcap > 0 and call.dropout), "Softcapping does not support dropout for now"
    )
    _require(call.dropout < 1, "Expected p_dropout < 1.f to be true, but got false.")
    batch = len(call.q) if call.cu_seqlens_q is None else call.cu_seqlens_q.numel() - 1
    _require(batch > 0, "batch size must be positive")
    if call.slopes is not None:
        _check_slopes(call, batch)
    if call.cu_seqlens_q is not None:
        _check_sequence_starts(call)


def check_launch(rows: int) -> None:
    """Raise the error that CUDA gives for a kernel that is launched over no rows."""
    _require(rows > 0, "CUDA error: invalid configuration argument")


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise RuntimeError(message)


def _check_tensors(call: SimpleNamespace, version: Version) -> None:
    query, key, value = call.q, call.k, call.v
    is_varlen = call.cu_seqlens_q is not None
    _require(
        query.dtype in (torch.float16, torch.bfloat16),
        "FlashAttention only support fp16 and bf16 data type",
    )
    _require(
        query.dtype == key.dtype == value.dtype, "query, key and value must have the same dtype"
    )
    dimensions = 3 if is_varlen else 4  # a varlen call has no batch dimension
    _require(query.dim() == key.dim() == dimensions, f"q and k must have {dimensions} dimensions")
    _require(
        query.stride(-1) == key.stride(-1) == value.stride(-1) == 1,
        "Input tensor must have contiguous last dimension",
    )

    heads, head_dim = query.shape[-2:]
    _require(
        head_dim <= _LARGEST_HEAD_DIM,
        f"FlashAttention forward only supports head dimension at most {_LARGEST_HEAD_DIM}",
    )
    if version >= Version("2.7"):  # before that, the module pads the head dim itself
        _require(
            head_dim % 8 == 0, "query, key and value must have a head_size that is a multiple of 8"
        )
    _require(
        heads % key.shape[-2] == 0,
        "Number of heads in key/value must divide number of heads in query",
    )
    has_same_batch = is_varlen or len(key) == len(query)
    _require(
        key.shape == value.shape and key.shape[-1] == head_dim and has_same_batch,
        "k and v must have one shape, with the batch and head size of q",
    )


def _check_slopes(call: SimpleNamespace, batch: int) -> None:
    slopes, heads = call.slopes, call.q.shape[-2]
    _require(slopes.dtype == torch.float32, "ALiBi slopes must have dtype fp32")
    _require(slopes.stride(-1) == 1, "ALiBi slopes tensor must have contiguous last dimension")
    _require(
        slopes.shape in ((heads,), (batch, heads)),
        "ALiBi slopes must have shape (num_heads) or (batch_size, num_heads)",
    )


def _check_sequence_starts(call: SimpleNamespace) -> None:
    cu_seqlens_q, cu_seqlens_k = call.cu_seqlens_q, call.cu_seqlens_k
    _require(
        cu_seqlens_q.dtype == cu_seqlens_k.dtype == torch.int32, "cu_seqlens must have dtype int32"
    )
    _require(cu_seqlens_q.is_contiguous(), "cu_seqlens_q must be contiguous")
    _require(cu_seqlens_k.is_contiguous(), "cu_seqlens_k must be contiguous")
    _require(cu_seqlens_q.dim() == 1, "cu_seqlens_q must have shape (batch_size + 1)")
    _require(
        cu_seqlens_q.shape == cu_seqlens_k.shape, "cu_seqlens_k must have shape (batch_size + 1)"
    )
    # The real kernel would not refuse this; it would read memory that is not the tensor's.
    for starts, rows in ((cu_seqlens_q, len(call.q)), (cu_seqlens_k, len(call.k))):
        _require(starts.min() >= 0 and starts.max() <= rows, "cu_seqlens is out of bounds")
