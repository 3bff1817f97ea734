"""Names the arguments of `flash_attn_2_cuda`'s functions, in each flash-attn release.

flash-attn's Python code passes every argument by position, and releases insert new ones in the
middle. The lists were read from every release's flash_attn_interface.py. Some names are ours:

- `left`, `right` are the sliding window, `slopes` is ALiBi's, and `totals` is the log-sum-exp;
- `used_k` is `seqused_k`;
- a `d_` prefix marks a gradient.
"""

from __future__ import annotations

from packaging.version import Version

from compat_harness.cells import Status, Stop

OLDEST = Version("2.3.0")
NEWEST = Version("2.8.3.post2")

# Each function's arguments, in order. `name@version` is one that this version added.
_ARGUMENTS = {
    "fwd": """q k v out slopes@2.4 dropout scale causal left right softcap@2.6 return_softmax
        generator""",
    "varlen_fwd": """q k v out cu_seqlens_q cu_seqlens_k used_k@2.3.6 leftpad_k@2.6.1
        block_table@2.5.7 slopes@2.4 max_seqlen_q max_seqlen_k dropout scale zero_tensors causal
        left right softcap@2.6 return_softmax generator""",
    "bwd": """d_out q k v out totals d_q d_k d_v slopes@2.4 dropout scale causal left right
        softcap@2.6 deterministic@2.4.1 generator rng_state""",
    "varlen_bwd": """d_out q k v out totals d_q d_k d_v cu_seqlens_q cu_seqlens_k slopes@2.4
        max_seqlen_q max_seqlen_k dropout scale zero_tensors causal left right softcap@2.6
        deterministic@2.4.1 generator rng_state""",
}


def declared(version: Version) -> dict[str, list[str]]:
    """Return each function's argument names in this release, or stop if it is not covered."""
    if not OLDEST <= version <= NEWEST:
        detail = f"flash-attn {version} cannot be emulated; {OLDEST} to {NEWEST} can"
        raise Stop(Status.NOT_RUN, detail)
    return {function: _names_in(text, version) for function, text in _ARGUMENTS.items()}


def _names_in(arguments: str, version: Version) -> list[str]:
    names = []
    for word in arguments.split():
        name, _, added_in = word.partition("@")
        if not added_in or version >= Version(added_in):
            names.append(name)
    return names
