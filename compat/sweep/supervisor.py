"""Runs the harness in an environment, and starts it again after each crash or hang."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from compat.machine.interpreter import Interpreter
from compat.sweep.plan import SessionPlan
from compat_harness import LAUNCHER
from compat_harness.cells import Case, Outcome, Status
from compat_harness.journal import Journal

_IMPORT_ALLOWANCE = 120  # seconds on top of the timeout: a cold torch import can be slow
_LAUNCHER = re.compile("ACCELERATE_.*|FSDP_.*|(LOCAL_)?(RANK|WORLD_SIZE)")
_NO_NETWORK = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def start(
    environment: Interpreter,
    job: dict[str, Any],
    folder: Path,
    variables: Mapping[str, str],
    **streams: Any,
) -> "subprocess.Popen[bytes]":
    """The harness ends when its stdin closes, so it cannot outlive this process."""
    path = folder / "job.json"
    path.write_text(json.dumps(job), encoding="utf-8")
    # These would turn the trainer check into a test of the user's launcher settings.
    inherited = {key: value for key, value in os.environ.items() if not _LAUNCHER.fullmatch(key)}
    isolation = ["-I"] if environment.isolated else []
    return subprocess.Popen(
        [environment.executable, *isolation, "-u", LAUNCHER, path],
        stdin=subprocess.PIPE,
        env={**inherited, **_NO_NETWORK, "HF_HUB_DISABLE_PROGRESS_BARS": "1", **variables},
        **streams,
    )


def supervise(
    plan: SessionPlan, environment: Interpreter, journal: Journal, variables: Mapping[str, str]
) -> None:
    """Returns once the journal has an outcome for every case."""
    eager_crashes: set[str] = set()
    while pending := _pending(plan, journal):
        job = {
            "task": "worker",
            "journal": str(journal.path),
            "pins": {} if plan.existing else plan.recipe.pins,
            "eager_crashes": sorted(eager_crashes),
            "folders": {name: str(each.folder) for name, each in plan.checkpoints.items()},
            "cases": [asdict(case) for case in pending],
        }
        with start(environment, job, journal.path.parent, variables) as process:
            code = _watch(process, journal, plan.timeout)
        progress = journal.read()
        case = progress.running
        if case and progress.in_eager_reference:
            # Not this cell's fault: run it again without eager as its reference.
            eager_crashes.add(case.family)
            journal.abandon()
        elif case:
            journal.finish(case, _died(code, plan, case))
        elif _pending(plan, journal) == pending:
            for case in pending:
                journal.finish(case, _never_started(code, plan))


def _pending(plan: SessionPlan, journal: Journal) -> list[Case]:
    finished = journal.read().outcomes
    return [case for case in plan.cases if case not in finished]


def _watch(process: "subprocess.Popen[bytes]", journal: Journal, timeout: float) -> int | None:
    """The exit code, or None if the journal stood still for too long."""
    size, deadline = journal.size(), time.monotonic() + timeout + _IMPORT_ALLOWANCE
    try:
        while time.monotonic() < deadline:
            try:
                return process.wait(0.2)
            except subprocess.TimeoutExpired:
                if journal.size() != size:
                    size, deadline = journal.size(), time.monotonic() + timeout
        process.terminate()  # on which the harness logs where it is
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
        return None
    finally:
        process.kill()


def _ending(code: int) -> str:
    if code > 0 or -code not in set(signal.Signals):
        return f"exit code {code}"
    return signal.Signals(-code).name


def _died(code: int | None, plan: SessionPlan, case: Case) -> Outcome:
    if code is None:
        return Outcome(Status.ERROR, f"hung: no result within the timeout of {plan.timeout:g} s")
    ending = _ending(code)
    if ending in ("SIGINT", "SIGTERM", "SIGHUP"):
        return Outcome(Status.NOT_RUN, f"stopped from outside by {ending}")
    if ending == "SIGKILL":
        # A tiny model that exhausts memory is a defect; real weights may just not fit.
        status = Status.ERROR if plan.checkpoints[case.family].is_tiny else Status.NOT_RUN
        return Outcome(status, "killed by SIGKILL, which usually means out of memory")
    return Outcome(Status.ERROR, f"crashed with {ending}")


def _never_started(code: int | None, plan: SessionPlan) -> Outcome:
    if code is None:
        limit = plan.timeout + _IMPORT_ALLOWANCE
        return Outcome(Status.NOT_RUN, f"the packages did not import within {limit:g} s")
    ending = _ending(code)
    if ending in ("SIGSEGV", "SIGABRT", "SIGFPE"):
        return Outcome(Status.ERROR, f"crashed with {ending} while importing the packages")
    return Outcome(Status.NOT_RUN, f"the harness ended with {ending} before its first check")
