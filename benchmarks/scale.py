"""Time and memory at 10,000 and 100,000 cells, and for a 100 MB log: python benchmarks/scale.py"""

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
from compat_harness.families import DEFAULT_FAMILIES

PATHS = ("eager", "sdpa", "flex_attention")
PER_RELEASE = len(DEFAULT_FAMILIES) * len(PATHS) * len(DEFAULT_CHECKS)


def results(releases: list[str], red_every: int) -> Results:
    cases = product(releases, DEFAULT_FAMILIES, PATHS, DEFAULT_CHECKS)
    cells = tuple(
        Cell(
            *(version, {"transformers": version}, family, path, "float32", "cpu", check),
            Status.PASS if number % red_every else Status.MISMATCH,
            "measured",
            f"logits against the goldens: off by {number * 1e-11:.2g}, tolerance 0.00066",
        )
        for number, (version, family, path, check) in enumerate(cases)
    )
    environments = tuple(Environment(each, each, {"transformers": each}) for each in releases)
    return Results("0", "2026-01-01T00:00:00+00:00", environments, cells)


def measure(label: str, *arguments: str) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "compat", *arguments], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"{label} failed")
    print(f"{label:<28}{time.perf_counter() - start:6.2f} s{usage.ru_maxrss / 1024:6.0f} MB")


def write_inputs(count: int) -> None:
    releases = [f"4.{minor}.0" for minor in range(-(-count // PER_RELEASE))]
    Path("m.toml").write_text(f"attention = {list(PATHS)}\n[packages]\ntransformers = {releases}")
    store.write(results(releases, 97), Path("baseline.json"))
    for shard in range(4):
        store.write(results(releases[shard::4], 89), Path(f"shards/{shard}/results.json"))


def main() -> None:
    if sys.argv[1:]:
        return write_inputs(int(sys.argv[1]))
    script = Path(__file__).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure("--help", "--help")
        for count in (10_000, 100_000):
            # In another process: a child starts with its parent's peak memory.
            subprocess.run([sys.executable, script, str(count)], check=True)
            measure(f"plan, {count} cells", "plan", "m.toml", "--json")
            measure(f"merge and report, {count}", "report", "shards", "--out", "merged")
            measure(f"gate, {count}", "gate", "baseline.json", "merged")
            measure(f"report, {count}", "report", "merged")
        for megabytes in (10, 100):
            with Path("log").open("w") as log:
                log.writelines(
                    "step 1: loss 2.5, lr 0.001, Error rate 0.1      \n" * 20_000
                    for _ in range(megabytes)
                )
                log.write("RuntimeError: FlashAttention only supports Ampere GPUs or newer.")
            measure(f"explain, {megabytes} MB log", "explain", "log")
    return None


if __name__ == "__main__":
    main()
