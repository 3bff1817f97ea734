"""Time `compat diff`, and measure its memory, with environments and weights cached.

Usage: diff.py [MODEL...]

With no MODEL it takes one small real model of each kind, which it downloads from the Hub.
"""

import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from compat.errors import ExitCode

MODELS = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-t5/t5-small",
    "facebook/dinov2-small",
    "openai/whisper-tiny",
)
RELEASES = ("--from", "4.57.6", "--to", "5.27.1")
ROUNDS = 3
SECONDS_BETWEEN_SAMPLES = 0.2


class Cost(NamedTuple):
    """What one run took."""

    seconds: float
    processor_seconds: float
    peak_bytes: int


def memory_of_tree(root: psutil.Process) -> int:
    """Return the resident memory of a process and all below it. Shared pages count in each."""
    total = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):  # it has just ended
            total += process.memory_info().rss
    return total


def childrens_processor_seconds() -> float:
    """Return the processor time of all that this script has run and waited for."""
    times = os.times()
    return times.children_user + times.children_system


def cost_of_diff(model: str) -> Cost:
    """Run the command once."""
    variables = dict(os.environ)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # users have bytecode, so time with it
    command = [sys.executable, "-m", "compat", "diff", model, *RELEASES]
    start, processor_start, peak = time.perf_counter(), childrens_processor_seconds(), 0
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=variables, stdout=quiet, stderr=quiet) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, memory_of_tree(root))
            time.sleep(SECONDS_BETWEEN_SAMPLES)
    # A run that skipped a stage would seem quick.
    if process.returncode not in (ExitCode.FINE, ExitCode.PROBLEM_FOUND):
        sys.exit(f"{' '.join(command)} exited with {process.returncode}")
    return Cost(time.perf_counter() - start, childrens_processor_seconds() - processor_start, peak)


def main() -> None:
    """Print each model's median times, and its highest memory."""
    for model in sys.argv[1:] or MODELS:
        cost_of_diff(model)  # this run only fills the caches
        costs = [cost_of_diff(model) for _ in range(ROUNDS)]
        seconds = statistics.median(cost.seconds for cost in costs)
        processor = statistics.median(cost.processor_seconds for cost in costs)
        peak = max(cost.peak_bytes for cost in costs)
        print(
            f"{model}: {seconds:.0f} s, {processor:.0f} s of CPU, {peak / 1e9:.1f} GB", flush=True
        )


if __name__ == "__main__":
    main()
