"""Tries one attention path for real, in a child process of the user's environment.

This is a *probe*. An *attention path* is one implementation of attention, such as flash-attn's. The
child runs compat_harness, which compares the path's output with a plain reference. A kernel that
crashes or hangs takes only the child with it. A `Call` is the dtype, head dim and features to try.
A GPU's *selector* is its UUID or index.
"""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from compat.facts.attention import KernelCall
from compat.machine.gpus import VISIBILITY_VARIABLE
from compat_harness import LAUNCHER

# The features of a model that a probe can exercise.
PROBED_FEATURES = frozenset({"sliding_window", "alibi", "softcap", "gqa", "attn_mask"})
TIMEOUT_S = 180  # some paths compile their kernel on first use
# SIGKILL and SIGTERM come from outside, as when memory runs out, so they say nothing of the path.
_SIGNALS_FROM_OUTSIDE = (9, 15)


@dataclass(frozen=True)
class ProbeResult:
    """What happened when a path was probed."""

    result: Literal["passed", "wrong", "raised", "import-failed", "crashed", "inconclusive"]
    detail: str


def observe(
    python: Path, gpu: str | None, path: str, call: KernelCall, timeout: float = TIMEOUT_S
) -> ProbeResult:
    """Probe a path with one call. `gpu` is a selector from `gpus.read`, or None for the CPU."""
    with tempfile.TemporaryDirectory(prefix="compat-") as folder:
        job_file, answer_file = Path(folder, "job.json"), Path(folder, "answer.json")
        job = {
            "task": "probe",
            "answer": str(answer_file),
            "path": path,
            "device": "cuda" if gpu else "cpu",
            "dtype": call.dtype,
            "head_dim": call.head_dim,
            "features": sorted(call.features & PROBED_FEATURES),
            "train": call.train,
        }
        job_file.write_text(json.dumps(job), encoding="utf-8")
        try:
            exit_code = _run_harness(python, job_file, gpu, timeout)
        except subprocess.TimeoutExpired:
            return ProbeResult("inconclusive", f"no result within {timeout:g} s")
        if answer_file.exists():
            return ProbeResult(**json.loads(answer_file.read_bytes()))
    return _without_answer(exit_code)


def _run_harness(python: Path, job_file: Path, gpu: str | None, timeout: float) -> int:
    """Run a job where only this GPU is visible, and return the process's exit code."""
    # There are no pipes, since a compiler that outlived the timeout would hold them open.
    return subprocess.call(
        [python, LAUNCHER, job_file],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, VISIBILITY_VARIABLE: gpu or ""},
        timeout=timeout,
    )


def _without_answer(exit_code: int) -> ProbeResult:
    """Judge a child that ended before it answered. A negative code is the signal that ended it."""
    if exit_code >= 0:
        return ProbeResult("crashed", f"crashed with exit code {exit_code}")
    signal = -exit_code
    if signal in _SIGNALS_FROM_OUTSIDE:
        return ProbeResult("inconclusive", f"killed by signal {signal}")
    return ProbeResult("crashed", f"crashed with signal {signal}")
