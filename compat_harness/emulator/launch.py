"""Works out which window flash-attn's CUDA code would apply to a call, and which rows it reaches.

The real module never measures the sequences of a varlen call. It trusts `max_seqlen_q` and
`max_seqlen_k`, drops causality and windows by them, and launches only as many blocks of rows as
they ask for. So a value that is too small is harmless in some calls, and gives garbage in others.

This follows flash_api.cpp and the launch templates of each release.
"""

from __future__ import annotations

import math
from types import SimpleNamespace

from packaging.version import Version

from compat_harness.cells import Status, Stop
from compat_harness.emulator.kernel import UNLIMITED

_HAS_CAUSAL_KERNEL = Version("2.3.5")  # before it, causal calls went to the windowed kernel
_DROPS_WIDE_WINDOWS = Version("2.4.1")  # from it, an edge of `max_seqlen_k` or more is dropped
_HAS_VARLEN_DECODING = Version("2.4.3")  # from it, `max_seqlen_q == 1` takes a shortcut

# The rows in one block. Each key is the largest head dim that its entry serves. An entry with
# several sizes is one where the GPU, or an option such as dropout, chooses between them.
FORWARD_QUERY_BLOCKS = {64: (128,), 256: (64, 128)}
BACKWARD_QUERY_BLOCKS = {32: (128,), 64: (64, 128), 256: (64,)}
BACKWARD_KEY_BLOCKS = {96: (128,), 128: (64, 128), 192: (64,), 256: (32, 64)}
_DECODING_KEY_BLOCKS: dict[int, tuple[int, ...]] = {64: (256,), 128: (128,), 256: (64,)}


def forward_window(call: SimpleNamespace, version: Version) -> tuple[int, int]:
    """Return how far a query sees in the forward pass, left and right. Causal is 0 on the right."""
    is_causal = call.causal and not _is_decoding(call, version)
    return _window(call, version, is_causal)


def backward_window(call: SimpleNamespace, version: Version) -> tuple[int, int]:
    """Return the same for the backward pass, which never drops causality."""
    return _window(call, version, call.causal)


def _is_decoding(call: SimpleNamespace, version: Version) -> bool:
    """Say whether the module takes each sequence to have one query, and so no future to hide."""
    return version >= _HAS_VARLEN_DECODING and call.max_seqlen_q == 1 and call.slopes is None


def _window(call: SimpleNamespace, version: Version, is_causal: bool) -> tuple[int, int]:
    """Return the window that the kernel gets, once the module has dropped or filled its edges."""
    left, right = call.left, call.right
    if version >= _DROPS_WIDE_WINDOWS:
        left = UNLIMITED if left >= call.max_seqlen_k else left
        right = UNLIMITED if right >= call.max_seqlen_k else right
    if is_causal:
        right = 0

    is_full = left < 0 and right < 0
    takes_causal_kernel = left < 0 and right == 0 and version >= _HAS_CAUSAL_KERNEL
    if is_full or takes_causal_kernel:
        return UNLIMITED, right
    # The windowed kernel needs both edges, and takes `max_seqlen_k` for one that is missing.
    return (call.max_seqlen_k if left < 0 else left), (call.max_seqlen_k if right < 0 else right)


def takes_one_row_per_sequence(call: SimpleNamespace, version: Version) -> bool:
    """Say whether a varlen forward pass takes the shortcut for decoding with grouped heads.

    The shortcut ignores `cu_seqlens_q`: row i of the queries belongs to sequence i.
    """
    heads, head_dim = call.q.shape[-2:]
    return (
        call.cu_seqlens_q is not None
        and _is_decoding(call, version)
        and heads > call.k.shape[-2]
        and max(call.left, call.right) < 0
        and not call.dropout
        and head_dim % 8 == 0
    )


def stop_if_keys_may_be_cut(keys: int, longest: int, head_dim: int) -> None:
    """End the check as `not-run` if the decoding shortcut might miss some of a sequence's keys.

    It may share the keys out among the GPU's processors, and counts them by `max_seqlen_k`.
    """
    (block,) = _block_sizes(_DECODING_KEY_BLOCKS, head_dim)
    can_be_shared_out = longest > block
    if can_be_shared_out and keys > _whole_blocks(longest, block):
        raise _depends_on_the_gpu(keys, longest)


def rows_reached(rows: int, longest: int, head_dim: int, blocks: dict[int, tuple[int, ...]]) -> int:
    """Return how many of a sequence's rows a launch reaches, if it is sized for `longest` rows."""
    answers = {min(rows, _whole_blocks(longest, size)) for size in _block_sizes(blocks, head_dim)}
    is_right_on_some_gpus_only = min(answers) < rows == max(answers)
    if is_right_on_some_gpus_only:
        raise _depends_on_the_gpu(rows, longest)
    return min(answers)


def _block_sizes(blocks: dict[int, tuple[int, ...]], head_dim: int) -> tuple[int, ...]:
    return next(sizes for largest, sizes in blocks.items() if head_dim <= largest)


def _whole_blocks(rows: int, block: int) -> int:
    return math.ceil(rows / block) * block


def _depends_on_the_gpu(rows: int, longest: int) -> Stop:
    detail = f"max_seqlen is {longest} for a sequence of {rows}; the result depends on the GPU"
    return Stop(Status.NOT_RUN, detail)
