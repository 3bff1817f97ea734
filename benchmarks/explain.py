"""Scores and times `compat explain`: python benchmarks/explain.py FOLDER

Each case is a folder with `input.txt`, and a `case.json` with the `culprit`, any others that are
`also_ok`, and the patterns that the cause and fix `must_mention`. The time is that of a second run.
"""

import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name


def is_right(case: dict[str, Any], diagnoses: list[dict[str, str]]) -> bool:
    if case["culprit"] == "none":
        return all(each["culprit"] == "none" for each in diagnoses)
    culprits = {str(canonicalize_name(c)) for c in [case["culprit"], *case.get("also_ok", ())]}
    if not diagnoses or diagnoses[0]["culprit"] not in culprits:
        return False
    text = f"{diagnoses[0]['cause']}\n{diagnoses[0]['fix']}"
    return all(re.search(each, text, re.IGNORECASE) for each in case["must_mention"])


def main() -> None:
    seconds, right = [], 0
    for file in sorted(Path(sys.argv[1]).glob("*/case.json")):
        command = [sys.executable, "-m", "compat", "explain", str(file.with_name("input.txt"))]
        subprocess.run(command, capture_output=True)
        start = time.perf_counter()
        answer = subprocess.run([*command, "--json"], stdout=subprocess.PIPE)
        seconds.append(time.perf_counter() - start)
        diagnoses = json.loads(answer.stdout)["diagnoses"]
        if is_right(json.loads(file.read_bytes()), diagnoses):
            right += 1
        else:
            print(f"wrong: {file.parent.name}: {diagnoses[:1]}")
    print(f"right: {right} of {len(seconds)}")
    print(f"seconds: median {statistics.median(seconds):.2f}, slowest {max(seconds):.2f}")


if __name__ == "__main__":
    main()
