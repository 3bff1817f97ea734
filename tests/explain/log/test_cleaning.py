import json
import re

import pytest

from tests.explain.logs import OWN_FRAME, STALE_OVERRIDE, best_diagnosis, traceback


def _prefixed(prefix):
    return lambda log: re.sub(r"(?m)^", prefix, log)


def _interleaved(log):
    return "".join(f"[rank0]: {line}\n[rank1]: step done\n" for line in log.splitlines())


def _boxed(log):
    frames = re.findall(r'File "(.*)", line (\d+), in (\w+)', log)
    rows = (f"{path}:{line} in {name}" for path, line, name in frames)
    cut = (row[start : start + 30] for row in rows for start in range(0, len(row), 30))
    return "".join(f"\u2502 {part:<30} \u2502\n" for part in cut) + log.splitlines()[-1]


MESSES = {
    "colour": lambda log: log.replace("TypeError", "\x1b[1;31mTypeError\x1b[0m"),
    "timestamps": _prefixed("2025-01-02T03:04:05.678Z "),
    "docker and ray": _prefixed("server  | (Worker pid=12) ERROR 08-05 22:52:01 [base.py:6] "),
    "ranks": _interleaved,
    "one line": lambda log: log.replace("\n", " "),
    "json": json.dumps,
    "windows": lambda log: log.replace("/", "\\").replace("\n", "\r\n"),
    "wrapped": lambda log: log.replace("unexpected ", "unexpected \n"),
    "jupyter": lambda log: re.sub(
        r'File "(.*)", line (\d+), in (\w+)', r"File \1:\2, in \3(self)", log
    ),
    "rich": _boxed,
    "chained": lambda log: (
        f"{log}\nThe above exception was the direct cause of the following:\n\n"
        + traceback(OWN_FRAME, error="RuntimeError: Failed to import x")
    ),
    "long": lambda log: "step\n" * 200_000 + log + "bye\n" * 200_000,
}


@pytest.mark.parametrize("mess", MESSES)
def test_a_messy_log_gives_the_answer_of_a_clean_one(mess):
    assert best_diagnosis(MESSES[mess](STALE_OVERRIDE)) == best_diagnosis(STALE_OVERRIDE)
