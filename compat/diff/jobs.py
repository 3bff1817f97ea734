"""Runs the jobs of `compat diff`, and collects what each reports.

A job's process is started ahead of its turn, so that it imports torch while the job before it
works. It loads the model only when its turn comes, so one model is in memory at a time.
"""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from compat.diff.sides import Side
from compat.environments import building
from compat.environments.jobs import run_job
from compat.errors import CompatError, InputError, UnavailableError
from compat.machine.interpreter import Interpreter
from compat_harness.diff.protocol import DiffJob, Event, Stage, StageResult

Say = Callable[[str], None]

_PATIENCE = 15  # seconds, after which a silent wait for an environment is explained


class NeedsPackageError(CompatError):
    """The model cannot do without a package that the environment lacks."""

    def __init__(self, package: str, side: Side) -> None:
        super().__init__(f"under {side.name} this model needs {package}")
        self.package = package


@dataclass(frozen=True)
class HeldSide:
    """A side whose environment is built, and is ours for now."""

    side: Side
    environment: Interpreter

    @property
    def versions(self) -> dict[str, str]:
        """Return the version of all that the environment holds."""
        return {**self.environment.versions(), "python": self.environment.version}


@dataclass
class JobReport:
    """What one job's process reported."""

    findings: dict[Stage, StageResult] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    has_saved: bool = False
    is_complete: bool = False
    ending: str = ""  # how it died, if it is not complete


@contextmanager
def hold(side: Side, say: Say) -> Iterator[HeldSide]:
    """Yield the side with its environment, which is built if it is not in the cache."""
    waiting = f"{side.name}: waiting for the index, or for another compat that uses its environment"
    reminder = threading.Timer(_PATIENCE, say, [waiting])

    def announce(lock: object) -> None:
        reminder.cancel()
        say(f"{side.name}: building its environment")

    with ExitStack() as stack:
        reminder.start()
        try:
            environment = stack.enter_context(
                building.provide(side.spec, lambda line: None, announce)
            )
        finally:
            reminder.cancel()
        yield HeldSide(side, environment)


@contextmanager
def prepared(held: HeldSide, job: DiffJob, say: Say) -> Iterator[Callable[[], JobReport]]:
    """Start a job's process, and yield the function that gives the job its turn.

    If that is never called, the process ends with the block.
    """
    side, scratch = held.side, Path(job.record).parent
    own_folder = Path(tempfile.mkdtemp(dir=scratch))
    signal = own_folder / "begin"
    document = replace(job, release=side.name, starts_with=str(signal)).to_json()
    variables = {"CUDA_VISIBLE_DEVICES": "", "HF_MODULES_CACHE": str(own_folder / "modules")}
    # Threads that spin while they wait would starve the process that is importing.
    variables["OMP_WAIT_POLICY"] = "PASSIVE"
    subject = f"{side.name}, reading the saved copy" if job.reads_saved else side.name

    def take_turn() -> JobReport:
        signal.touch()
        report = JobReport()
        for reported in run.events():
            event, content = Event(reported["kind"]), reported["content"]
            if event is Event.PROGRESS:
                say(f"{subject}: {content}")
            _add_event(report, side, event, content)
        if not report.is_complete:
            report.ending = f"{side.name}: {run.early_end().detail}"
        return report

    with run_job(held.environment, document, job.timeout, variables) as run:
        yield take_turn


def _add_event(report: JobReport, side: Side, event: Event, content: Any) -> None:
    """Add one event to the report, or raise if it ends the whole comparison."""
    match event:
        case Event.FINDING:
            finding = StageResult.from_json(content)
            report.findings[finding.stage] = finding
        case Event.NOTE:
            report.notes.append(content)
        case Event.SAVED:
            report.has_saved = True
        case Event.DONE:
            report.is_complete = True
        case Event.NEEDS:
            raise NeedsPackageError(content, side)
        case Event.BAD_INPUT:
            raise InputError(content)
        case Event.CANNOT_RUN:
            raise UnavailableError(f"Could not tell: under {side.name}, {content}")
