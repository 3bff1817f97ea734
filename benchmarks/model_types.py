"""Times a sweep of every model type, and watches how much memory each of its processes takes.

Usage: python benchmarks/model_types.py [RELEASE]

It runs `forward`, `parity` and `causal` on eager and sdpa. An untimed sweep of one type first
builds the environment.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from compat.results import store

_SECONDS_BETWEEN_SAMPLES = 0.25


def sweep_command(release: str, out: Path) -> list[str]:
    """Return the command that sweeps every type on one release of transformers."""
    options = ["--with", f"transformers=={release}", "--check", "forward,parity,causal"]
    return [sys.executable, "-m", "compat", "run", "types", *options, "--out", str(out)]


def largest_process_of(command: list[str]) -> int:
    """Run a command, and return the most resident bytes that any one of its processes held."""
    largest = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as sweep:
        while sweep.poll() is None:
            with suppress(psutil.Error):  # a process may end while it is looked at
                for process in psutil.Process(sweep.pid).children(recursive=True):
                    largest = max(largest, process.memory_info().rss)
            time.sleep(_SECONDS_BETWEEN_SAMPLES)
    return largest


def main() -> None:
    """Run the sweep, and print its time, its memory and what it found."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", nargs="?", default="5.27.1")
    release = parser.parse_args().release
    with tempfile.TemporaryDirectory() as folder:
        command = sweep_command(release, Path(folder))
        subprocess.run([*command, "--family", "opt"], check=True, capture_output=True)
        start = time.monotonic()
        largest = largest_process_of(command)
        seconds = time.monotonic() - start
        cells = store.read(Path(folder, store.FILE_NAME)).cells

    statuses = Counter(cell.status.value for cell in cells)
    print(f"{len(cells)} cells of {len({cell.family for cell in cells})} types: {dict(statuses)}")
    print(f"{seconds:.0f} s; the largest process held {largest / 2**20:.0f} MB")


if __name__ == "__main__":
    main()
