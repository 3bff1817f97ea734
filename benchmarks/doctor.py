"""Times `compat doctor` against `transformers env`. Usage: doctor.py ENVIRONMENT [OPTION...]"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 7


def seconds(command: list[str]) -> float:
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    result = subprocess.run(command, env=variables, capture_output=True)
    if not result.stdout:
        sys.exit(result.stderr.decode())
    return time.perf_counter() - start


def main() -> None:
    environment, *extra = sys.argv[1:]
    compat = str(Path(sys.executable).with_name("compat"))
    commands = (
        [compat, "doctor", "--python", environment, *extra],
        [str(Path(environment, "bin", "transformers")), "env"],
    )
    # Side by side, and the first round only writes bytecode and fills the file cache.
    rounds = [[seconds(command) for command in commands] for _ in range(ROUNDS + 1)][1:]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(doctor / env for doctor, env in rounds)
    print(f"compat doctor {ours:.2f} s, transformers env {theirs:.2f} s, median ratio {ratio:.3f}")


if __name__ == "__main__":
    main()
