"""Runs a job's cases one after another, and writes each outcome to the journal."""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
import threading
from itertools import groupby
from pathlib import Path
from typing import Any

from compat_harness import stack
from compat_harness.cells import Case
from compat_harness.failures import outcome_of
from compat_harness.families import Family
from compat_harness.journal import Journal


def main(job: dict[str, Any]) -> None:
    faulthandler.enable()
    if sys.platform != "win32":
        faulthandler.register(signal.SIGTERM, chain=True)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    journal = Journal(Path(job["journal"]))
    cases = [Case(**case) for case in job["cases"]]
    try:
        imported = stack.imported_versions()
        stack.verify_pins(job["pins"], imported)
        device = stack.choose_device()
        from compat_harness import checks
        from compat_harness.bench import Bench

        journal.ready(stack.describe(device, imported))
        stack.touch(device)
    except Exception as error:
        outcome = outcome_of(error)
        print(outcome.traceback or outcome.detail)
        for case in cases:
            journal.finish(case, outcome)
        return
    for name, of_family in groupby(cases, key=lambda case: case.family):
        bench = Bench(
            Family(name, Path(job["folders"][name])),
            device,
            use_eager=name not in job["eager_crashes"],
            announce_eager=journal.eager_reference,
        )
        for case in of_family:
            journal.start(case)
            outcome = checks.run(bench, case)
            journal.finish(case, outcome)
            print(f"{case}: {outcome.status}: {outcome.detail}\n{outcome.traceback or ''}".strip())
            stack.touch(device)  # if this raises, the rest get a fresh process


def _exit_with_parent() -> None:
    """The supervisor holds our stdin open, and never writes to it."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
