"""The arguments of `flash_attn_2_cuda` in each release, from its flash_attn_interface.py."""

from __future__ import annotations

from packaging.version import Version

from compat_harness.cells import Status, Stop

OLDEST, NEWEST = Version("2.3.0"), Version("2.8.3.post2")
# In order. `name@version` is an argument that this version added.
_ARGUMENTS = {
    "fwd": """q k v out slopes@2.4 dropout scale causal left right softcap@2.6 return_softmax
        generator""",
    "varlen_fwd": """q k v out starts_q starts_k used_k@2.3.6 leftpad_k@2.6.1 block_table@2.5.7
        slopes@2.4 longest_q longest_k dropout scale zero_tensors causal left right softcap@2.6
        return_softmax generator""",
    "bwd": """d_out q k v out totals d_q d_k d_v slopes@2.4 dropout scale causal left right
        softcap@2.6 deterministic@2.4.1 generator rng_state""",
    "varlen_bwd": """d_out q k v out totals d_q d_k d_v starts_q starts_k slopes@2.4 longest_q
        longest_k dropout scale zero_tensors causal left right softcap@2.6 deterministic@2.4.1
        generator rng_state""",
}


def declared(version: Version) -> dict[str, list[str]]:
    if not OLDEST <= version <= NEWEST:
        detail = f"flash-attn {version} cannot be emulated; {OLDEST} to {NEWEST} can"
        raise Stop(Status.NOT_RUN, detail)
    parsed = {
        name: [word.partition("@") for word in text.split()] for name, text in _ARGUMENTS.items()
    }
    return {
        function: [name for name, _, since in words if version >= Version(since or "0")]
        for function, words in parsed.items()
    }
