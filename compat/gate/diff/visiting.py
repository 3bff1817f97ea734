"""Runs one job of the harness in one side's environment, and collects what it reports."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compat.environments import building
from compat.errors import CompatError, InputError, UnavailableError
from compat.gate.diff.sides import Side
from compat.machine.interpreter import Interpreter
from compat.sweep.run.launching import start_harness
from compat_harness.diffing.protocol import DiffJob, Event, Finding, Stage
from compat_harness.failures import as_detail

_KILLED = -9  # which is how the kernel ends a process when memory runs out


class NeedsPackageError(CompatError):
    """The model cannot do without a package that the environment lacks."""

    def __init__(self, package: str, side: Side) -> None:
        super().__init__(f"under {side.name} this model needs {package}")
        self.package = package


@dataclass
class Visit:
    """What one process reported."""

    versions: dict[str, str]  # of all that its environment holds
    findings: dict[Stage, Finding] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    has_saved: bool = False
    is_complete: bool = False
    ending: str = ""  # how it died, if it is not complete


def visit(side: Side, job: DiffJob, scratch: Path, say: Callable[[str], None]) -> Visit:
    """Run a job to its end. Its environment is held only for that long."""

    def announce(lock: object) -> None:
        say(f"{side.name}: building its environment")

    with building.provide(side.recipe, lambda line: None, announce) as environment:
        result = Visit({**environment.versions(), "python": environment.version})
        events, result.ending = _run(environment, job, scratch, side, say)
    for event, content in events:
        _take(result, side, event, content)
    return result


def _run(
    environment: Interpreter, job: DiffJob, scratch: Path, side: Side, say: Callable[[str], None]
) -> tuple[list[tuple[Event, Any]], str]:
    """Return the process's events, and how to word its end in case that came too early."""
    log = scratch / "stderr.log"
    variables = {"CUDA_VISIBLE_DEVICES": "", "HF_MODULES_CACHE": str(scratch / "modules")}
    subject = f"{side.name}, reading the saved copy" if job.reads_saved else side.name
    events = []
    with (
        log.open("wb") as stderr,
        start_harness(
            environment, job.to_json(), variables, stdout=subprocess.PIPE, stderr=stderr
        ) as process,
    ):
        assert process.stdout
        for line in process.stdout:
            if not line.startswith(b'["') or not line.endswith(b"]\n"):
                continue  # a .pth file printed it, or a kill cut it short
            kind, content = json.loads(line)
            if kind == Event.PROGRESS:
                say(f"{subject}: {content}")
            events.append((Event(kind), content))
        process.wait()  # before its stdin is closed, which would end it with another code

    if process.returncode == _KILLED:
        return events, f"{side.name} was killed, probably for lack of memory"
    last_line = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
    ending = f"{side.name} ended with exit code {process.returncode}"
    return events, f"{ending}: {as_detail(last_line)}" if last_line else ending


def _take(result: Visit, side: Side, event: Event, content: Any) -> None:
    """Add one event to the visit, or raise if it ends the whole comparison."""
    match event:
        case Event.FINDING:
            finding = Finding.from_json(content)
            result.findings[finding.stage] = finding
        case Event.NOTE:
            result.notes.append(content)
        case Event.SAVED:
            result.has_saved = True
        case Event.DONE:
            result.is_complete = True
        case Event.NEEDS:
            raise NeedsPackageError(content, side)
        case Event.BAD_INPUT:
            raise InputError(content)
        case Event.CANNOT_RUN:
            raise UnavailableError(f"Could not tell: under {side.name}, {content}")
