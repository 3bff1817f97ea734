"""Starts the harness in the environment under test.

The *harness* is `compat_harness`, the part of compat that imports torch and transformers. Its *job*
is a JSON document that says what to do: run checks as a *worker*, or make a tiny checkpoint.

The harness is run by its path and is never installed, so compat's own dependencies cannot change
the versions in that environment.
"""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from compat.machine.interpreter import Interpreter
from compat_harness import LAUNCHER

# Variables that are not passed on. A distributed launcher's would take over the trainer check,
# and a `-k` left in PYTEST_ADDOPTS would drop tests without a word.
_WITHHELD = re.compile("ACCELERATE_.*|FSDP_.*|(LOCAL_)?(RANK|WORLD_SIZE)|PYTEST_ADDOPTS")
_NO_NETWORK = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def start_harness(
    environment: Interpreter, job: dict[str, Any], variables: Mapping[str, str], **streams: Any
) -> "subprocess.Popen[bytes]":
    """Start the harness on a job, with these further variables. `streams` go to `Popen`.

    The job goes down stdin, since it can hold tokens. The pipe stays open, as a worker ends when
    it closes.
    """
    inherited = {name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)}
    network = {} if job.get("project") else _NO_NETWORK  # a project's own tests may need the Hub
    isolation = ["-I"] if environment.isolated else []
    process = subprocess.Popen(
        [environment.executable, *isolation, "-u", LAUNCHER, "-"],
        stdin=subprocess.PIPE,
        env={**inherited, **network, "HF_HUB_DISABLE_PROGRESS_BARS": "1", **variables},
        **streams,
    )
    assert process.stdin
    with suppress(OSError):  # it died before it read the job, which its exit code will show
        process.stdin.write(json.dumps(job).encode() + b"\n")
        process.stdin.flush()
    return process
