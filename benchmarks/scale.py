"""Measures time and memory at 10,000 and 100,000 cells, and for logs of 10 and 100 MB.

Usage: python benchmarks/scale.py

The inputs are made up, so nothing is installed. Each command is timed as a user would run it.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from compat.results import store
from compat.results.model import Cell, Environment, Results
from compat_harness.cells import Status
from compat_harness.checks import DEFAULT_CHECKS
from compat_harness.models.families import DEFAULT_FAMILIES

SCRIPT = Path(__file__).absolute()
ATTENTION = ("eager", "sdpa", "flex_attention")
CELLS_PER_RELEASE = len(DEFAULT_FAMILIES) * len(ATTENTION) * len(DEFAULT_CHECKS)
SHARDS = 4
# It holds the word "Error", so that `explain` cannot pass over it unread.
LOG_LINE = "step 1: loss 2.5, lr 0.001, Error rate 0.1      \n"
LOG_LINES_PER_MB = 20_000


def make_results(releases: list[str], red_every: int) -> Results:
    """Return results for these transformers releases, in which one cell in `red_every` fails."""
    cases = product(releases, DEFAULT_FAMILIES, ATTENTION, DEFAULT_CHECKS)
    cells = tuple(
        Cell(
            environment=version,
            pins={"transformers": version},
            family=family,
            attention=attention,
            dtype="float32",
            device="cpu",
            check=check,
            status=Status.PASS if number % red_every else Status.MISMATCH,
            evidence="measured",
            detail=f"logits against the goldens: off by {number * 1e-11:.2g}, tolerance 0.00066",
        )
        for number, (version, family, attention, check) in enumerate(cases)
    )
    environments = tuple(
        Environment(id=version, session=version, pins={"transformers": version})
        for version in releases
    )
    return Results("0", "2026-01-01T00:00:00+00:00", environments, cells)


def write_sweep_inputs(cell_count: int) -> None:
    """Write a matrix, a baseline and the shards of a candidate, each of about this many cells."""
    releases = [f"4.{minor}.0" for minor in range(math.ceil(cell_count / CELLS_PER_RELEASE))]
    matrix = f"attention = {list(ATTENTION)}\n[packages]\ntransformers = {releases}"
    Path("matrix.toml").write_text(matrix)
    # Different cells fail on the two sides, so that the gate has regressions and fixes to list.
    store.write(make_results(releases, red_every=97), Path("baseline.json"))
    for shard in range(SHARDS):
        part = make_results(releases[shard::SHARDS], red_every=89)
        store.write(part, Path(f"shards/{shard}/results.json"))


def write_log(megabytes: int) -> None:
    """Write a training log that ends with an error which `explain` knows."""
    with Path("log").open("w") as log:
        log.writelines(LOG_LINE for _ in range(megabytes * LOG_LINES_PER_MB))
        log.write("RuntimeError: FlashAttention only supports Ampere GPUs or newer.")


def measure(label: str, *arguments: str) -> None:
    """Run one compat command, and print its time and its peak memory."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "compat", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) not in (0, 1):  # 1 means that it found the planted faults
        raise SystemExit(f"{label} failed")
    print(f"{label:<28}{seconds:6.2f} s{usage.ru_maxrss / 1024:6.0f} MB")


def main() -> None:
    """Run every measurement in a scratch folder."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure("--help", "--help")
        for count in (10_000, 100_000):
            # Another process writes the inputs, since a child starts with its parent's peak memory.
            subprocess.run([sys.executable, SCRIPT, str(count)], check=True)
            measure(f"plan, {count} cells", "plan", "matrix.toml", "--json")
            measure(f"merge and report, {count}", "report", "shards", "--out", "merged")
            measure(f"gate, {count}", "gate", "baseline.json", "merged")
            measure(f"report, {count}", "report", "merged")
        for megabytes in (10, 100):
            write_log(megabytes)
            measure(f"explain, {megabytes} MB log", "explain", "log")


if __name__ == "__main__":
    if len(sys.argv) > 1:  # as `main` runs it
        write_sweep_inputs(int(sys.argv[1]))
    else:
        main()
