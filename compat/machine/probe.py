"""Runs one attention path in a child process of the user's environment."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from compat.facts.attention import Call
from compat_harness import LAUNCHER

PROBED_FEATURES = frozenset({"sliding_window", "alibi", "softcap", "gqa", "attn_mask"})
TIMEOUT_S = 180  # some paths compile their kernel on first use


@dataclass(frozen=True)
class Observation:
    result: Literal["passed", "wrong", "raised", "import-failed", "crashed", "inconclusive"]
    detail: str


def observe(
    python: Path, gpu: str | None, path: str, call: Call, timeout: float = TIMEOUT_S
) -> Observation:
    """`gpu` is an entry for `CUDA_VISIBLE_DEVICES`, or None for the CPU."""
    with tempfile.TemporaryDirectory(prefix="compat-") as folder:
        job, answer = Path(folder, "job.json"), Path(folder, "answer.json")
        fields = {
            "task": "probe",
            "answer": str(answer),
            "path": path,
            "device": "cuda" if gpu else "cpu",
            "dtype": call.dtype,
            "head_dim": call.head_dim,
            "features": sorted(call.features & PROBED_FEATURES),
            "train": call.train,
        }
        job.write_text(json.dumps(fields), encoding="utf-8")
        try:
            # No pipes: a compiler that outlived the timeout would hold them open.
            code = subprocess.call(
                [python, LAUNCHER, job],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "CUDA_VISIBLE_DEVICES": gpu or ""},
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            return Observation("inconclusive", f"no result within {timeout:g} s")
        if answer.exists():
            return Observation(**json.loads(answer.read_bytes()))
    if code in (-9, -15):
        return Observation("inconclusive", f"killed by signal {-code}")
    return Observation(
        "crashed", f"crashed with {f'signal {-code}' if code < 0 else f'exit code {code}'}"
    )
