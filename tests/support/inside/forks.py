"""Runs forks whose cases crash, hang, eat memory or leave state, and prints each case's outcome."""

import ctypes
import json
import tempfile
import time
from pathlib import Path

import torch

from compat_harness.cells import Case, Outcome, Status
from compat_harness.failures import outcome_of
from compat_harness.workers import forking
from compat_harness.workers.journal import Journal

FAULTS = {
    "crashes": lambda: ctypes.string_at(0),
    "hangs": lambda: time.sleep(600),
    "eats": lambda: torch.ones(2**33, dtype=torch.uint8),
    "taints": lambda: torch.set_default_dtype(torch.float64),
    "sound": lambda: None,
}


def run(cases, journal, eager_crashed):
    for case in cases:
        journal.start(case)
        try:
            if case.check == "first":
                FAULTS[case.family]()
            outcome = Outcome(Status.PASS, str(torch.get_default_dtype()))
        except Exception as error:
            outcome = outcome_of(error)
        journal.finish(case, outcome)


with tempfile.TemporaryDirectory() as folder:
    journal = Journal(Path(folder, "journal.jsonl"))
    cases = [
        Case(family=family, attention="eager", dtype="float32", check=check)
        for family in FAULTS
        for check in ("first", "second")
    ]
    forking.Forks(run, journal, processes=2, timeout=4).run(cases)
    outcomes = journal.read().outcomes
seen = {f"{case.family} {case.check}": [o.status.value, o.detail] for case, o in outcomes.items()}
print(json.dumps(seen))
