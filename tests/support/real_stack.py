"""The real releases that tests run on, and how to run a script of inside/ among them."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
H100 = ROOT / "tests/data/h100"  # what was recorded on one
PYTHON = "3.11"
PINS = {"torch": "2.13.0", "transformers": "4.57.6", "accelerate": "1.12.0"}


def run_inside(python, script, *folders):
    """The JSON that the script prints last."""
    path = os.pathsep.join(map(str, [ROOT, *folders]))
    variables = {**os.environ, "PYTHONPATH": path, "HF_HUB_OFFLINE": "1"}
    result = subprocess.run(
        [python, ROOT / "tests/support/inside" / script],
        capture_output=True,
        text=True,
        env=variables,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def read_results(folder="compat-results"):
    return json.loads(Path(folder, "results.json").read_text())
