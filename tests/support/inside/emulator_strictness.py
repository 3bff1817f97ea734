"""Varlen calls that a GPU gets right, gets wrong or refuses, and what the emulator makes of them.

It calls the stand-in for the compiled module directly.
"""

import json

import torch
from packaging.version import Version

from compat_harness.cells import Stop
from compat_harness.emulator import extension, signatures

RELEASES = ["2.3.4", "2.4.0", "2.5.8", "2.6.1", "2.6.2", "2.8.3"]
HEADS = 2
USUAL = {
    "dropout": 0.0,
    "scale": 0.25,
    "causal": True,
    "left": -1,
    "right": -1,
    "softcap": 0.0,
    "zero_tensors": False,
}


def starts(*bounds):
    return torch.tensor(bounds, dtype=torch.int32)


def run(version, rows, head_dim, key_heads, options):
    """Return the output and the gradients of one sequence of `rows` tokens."""
    module, names = extension.build(version), signatures.declared(version)
    torch.manual_seed(0)
    call = {"cu_seqlens_q": starts(0, rows), "cu_seqlens_k": starts(0, rows), **USUAL}
    call.update(max_seqlen_q=rows, max_seqlen_k=rows)
    for name, heads in (("q", HEADS), ("k", key_heads), ("v", key_heads)):
        call[name] = torch.randn(rows, heads, head_dim).half()
        call[f"d_{name}"] = torch.zeros_like(call[name])
    call.update(options, d_out=torch.randn_like(call["q"]))

    results = module.varlen_fwd(*map(call.get, names["varlen_fwd"]))
    call.update(totals=results[-3], rng_state=results[-1])
    gradients = module.varlen_bwd(*map(call.get, names["varlen_bwd"]))
    return results[0], torch.cat(gradients[:3], dim=1)


def judge(got, right):
    if garbage := int(got.isnan().flatten(1).any(1).sum()):
        return f"{garbage} NaN"
    return "right" if torch.equal(got, right) else "wrong"


def trial(version, rows=200, head_dim=16, key_heads=HEADS, meant=None, **mistake):
    """Compare a call that has a mistake with the same call without it."""
    meant = meant or {}
    try:
        got = run(version, rows, head_dim, key_heads, {**meant, **mistake})
    except (RuntimeError, TypeError, Stop) as error:
        return str(error)
    return list(map(judge, got, run(version, rows, head_dim, key_heads, meant)))


def trials(version):
    spaced = starts(0, 0, 200, 0)[::2]
    window = {"left": 20, "right": 20}
    decoding = {"rows": 600, "key_heads": 1, "max_seqlen_q": 1, "cu_seqlens_q": starts(0, 1)}
    one_query = torch.ones(1, HEADS, 16).half()
    return {
        "too large": trial(version, max_seqlen_q=999, max_seqlen_k=999),
        "as tensors": trial(
            version, max_seqlen_q=torch.tensor(200), max_seqlen_k=torch.tensor(200)
        ),
        "q short, in the block": trial(version, max_seqlen_q=129),
        "q short by a block": trial(version, max_seqlen_q=128),
        "k short, in the block": trial(version, max_seqlen_k=129),
        "k short by a block": trial(version, max_seqlen_k=128),
        "both 1": trial(version, max_seqlen_q=1, max_seqlen_k=1),
        "q is 1": trial(version, rows=9, max_seqlen_q=1),
        "q is 1, not causal": trial(version, rows=9, meant={"causal": False}, max_seqlen_q=1),
        "q is 1, grouped heads": trial(version, rows=9, key_heads=1, max_seqlen_q=1),
        "k is the window": trial(version, rows=50, meant=window, max_seqlen_k=20),
        "k is over the window": trial(version, rows=50, meant=window, max_seqlen_k=21),
        "q is 0": trial(version, max_seqlen_q=0),
        "q is None": trial(version, max_seqlen_q=None),
        "block by GPU": trial(version, rows=100, head_dim=128, max_seqlen_q=64),
        "keys shared out": trial(version, **decoding, q=one_query, max_seqlen_k=300),
        "rows left out": trial(version, cu_seqlens_q=starts(0, 190), cu_seqlens_k=starts(0, 190)),
        "spaced starts": trial(version, cu_seqlens_q=spaced),
        "negative start": trial(version, cu_seqlens_k=starts(-1, 200)),
        "no sequences": trial(version, cu_seqlens_q=starts(0), cu_seqlens_k=starts(0)),
        "dropout of 1": trial(version, dropout=1.0),
        "one slope too many": trial(version, slopes=torch.ones(HEADS + 1)),
        "softcap": trial(version, meant={"softcap": 30.0}),
    }


print(json.dumps({version: trials(Version(version)) for version in RELEASES}))
