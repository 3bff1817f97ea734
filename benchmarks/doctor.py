"""Time `compat doctor` against `transformers env`, which is what users run today.

Usage: doctor.py ENVIRONMENT [OPTION...]

ENVIRONMENT is a virtual environment with transformers in it. The options go to `compat doctor`.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 7


def seconds_to_run(command: list[str]) -> float:
    """Run a command once, and return how long it took."""
    variables = dict(os.environ)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # users have bytecode, so time with it
    start = time.perf_counter()
    result = subprocess.run(command, env=variables, capture_output=True)
    elapsed = time.perf_counter() - start
    # The doctor exits with 1 when it finds a problem, so only silence shows that a run failed.
    if not result.stdout:
        sys.exit(result.stderr.decode())
    return elapsed


def main() -> None:
    """Print the median time of each command, and the median of their ratios."""
    environment, *options = sys.argv[1:]
    compat = str(Path(sys.executable).with_name("compat"))
    doctor = [compat, "doctor", "--python", environment, *options]
    transformers_env = [str(Path(environment, "bin", "transformers")), "env"]

    # The first runs only write bytecode and fill the file cache.
    seconds_to_run(doctor)
    seconds_to_run(transformers_env)

    # The commands take turns, so that a busy spell on the machine slows both alike.
    doctor_times, env_times, ratios = [], [], []
    for _ in range(ROUNDS):
        doctor_times.append(seconds_to_run(doctor))
        env_times.append(seconds_to_run(transformers_env))
        ratios.append(doctor_times[-1] / env_times[-1])

    print(
        f"compat doctor {statistics.median(doctor_times):.2f} s, "
        f"transformers env {statistics.median(env_times):.2f} s, "
        f"median ratio {statistics.median(ratios):.3f}"
    )


if __name__ == "__main__":
    main()
