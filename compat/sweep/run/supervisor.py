"""Runs the harness in an environment, and starts it again after each crash or hang."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from compat.environments.flash import Flash
from compat.environments.recipe import FLASH_ATTN
from compat.machine.interpreter import Interpreter
from compat.sweep.plan import SessionPlan
from compat_harness import LAUNCHER
from compat_harness.cells import FLASH_2, PROJECT_TESTS, Case, Outcome, Status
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
        # A project's own tests may need the Hub.
        env={
            **inherited,
            **({} if job.get("project") else _NO_NETWORK),
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            **variables,
        },
        **streams,
    )


@dataclass(frozen=True)
class Supervisor:
    """Runs either a session's emulated cases or its others.

    They never share a process, so that nothing done for the emulator can touch a measured cell.
    """

    plan: SessionPlan
    environment: Interpreter
    journal: Journal
    flash: Flash | None
    gpu: str | None = None
    emulate: bool = False

    def run(self) -> None:
        """Returns once the journal has an outcome for each of its cases."""
        eager_crashes: set[str] = set()
        variables = dict(self.plan.project.env) if self.plan.project else {}
        if self.gpu or self.emulate:
            variables["CUDA_VISIBLE_DEVICES"] = self.gpu or ""
        pending, must_collect = self._pending(), self.emulate and self._has_tests()
        restarted = any(map(self._is_ours, self.journal.read().collected))
        while pending or (must_collect and not restarted):
            job = self._job(pending, eager_crashes)
            if job["project"] and restarted and PROJECT_TESTS not in pending:
                # Or a crashing test whose id differs in each run would be found anew for ever.
                job["project"]["only"] = [case.check for case in pending]
            with start(self.environment, job, self.journal.path.parent, variables) as process:
                code = self._watch(process)
            progress = self.journal.read()
            case = progress.running
            if case and progress.in_eager_reference:
                # Not this cell's fault: run it again without eager as its reference.
                eager_crashes.add(case.family)
                self.journal.abandon()
            elif case:
                self.journal.finish(case, _died(code, self.plan, case))
            elif self._pending() == pending:
                for case in pending:
                    self.journal.finish(case, _never_started(code, self.plan))
            pending, restarted = self._pending(), True

    def _is_ours(self, case: Case) -> bool:
        return self.emulate == bool(
            self.flash and self.flash.emulated and case.attention == FLASH_2
        )

    def _has_tests(self) -> bool:
        return PROJECT_TESTS in self.plan.cases and any(map(self._is_ours, self.plan.models))

    def _pending(self) -> list[Case]:
        progress = self.journal.read()
        cases = (*self.plan.cases, *progress.collected)
        return [case for case in cases if self._is_ours(case) and case not in progress.outcomes]

    def _job(self, pending: list[Case], eager_crashes: set[str]) -> dict[str, Any]:
        plan, flash = self.plan, self.flash
        in_view = flash is not None and flash.emulated == self.emulate
        pins = {name: v for name, v in plan.recipe.pins.items() if in_view or name != FLASH_ATTN}
        usable = {name: str(each.folder) for name, each in plan.checkpoints.items() if each.folder}
        models = [asdict(m) for m in plan.models if self._is_ours(m) and m.family in usable]
        project: Any = plan.project and {
            "folder": plan.project.folder,
            "tests": plan.project.tests,
            "pytest_args": plan.project.pytest_args,
            "only": plan.project.only,
            "models": models,
        }
        return {
            "task": "worker",
            "journal": str(self.journal.path),
            "pins": {} if plan.existing else pins,
            "eager_crashes": sorted(eager_crashes),
            "folders": usable,
            "cases": [asdict(case) for case in pending if case in plan.cases],
            "flash_folder": str(flash.folder) if flash and in_view else None,
            "emulate": self.emulate,
            "project": project and {**project, "plain_tests": not self.emulate},
        }

    def _watch(self, process: "subprocess.Popen[bytes]") -> int | None:
        """The exit code, or None if the journal stood still for too long."""
        size = self.journal.size()
        deadline = time.monotonic() + self.plan.timeout + _IMPORT_ALLOWANCE
        try:
            while time.monotonic() < deadline:
                try:
                    return process.wait(0.2)
                except subprocess.TimeoutExpired:
                    if self.journal.size() != size:
                        size = self.journal.size()
                        running = self.journal.read().running if self.plan.project else None
                        deadline = time.monotonic() + self.plan.timeout_of(running)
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
        return Outcome(
            Status.ERROR, f"hung: no result within the timeout of {plan.timeout_of(case):g} s"
        )
    ending = _ending(code)
    if ending in ("SIGINT", "SIGTERM", "SIGHUP"):
        return Outcome(Status.NOT_RUN, f"stopped from outside by {ending}")
    if ending == "SIGKILL":
        # A tiny model that exhausts memory is a defect; real weights may just not fit.
        is_tiny = not case.family or plan.checkpoints[case.family].is_tiny
        status = Status.ERROR if is_tiny else Status.NOT_RUN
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
