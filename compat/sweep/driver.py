"""Runs planned sessions through nox, several at a time, and gathers their results."""

import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from compat.errors import InputError
from compat.results.model import Results
from compat.sweep.plan import SessionPlan
from compat.sweep.record import Workspace, results_of

_NOXFILE = Path(__file__).with_name("_noxfile.py")
# Not `-m nox`, which would let a compat.py or nox.py in the user's folder shadow ours.
_NOX = "import sys; sys.path[:] = filter(None, sys.path); from nox.__main__ import main; main()"
_MOST_JOBS = 8
INTERRUPTED = "the sweep was interrupted"


@dataclass(frozen=True)
class Events:
    """`progress` gets the number of finished cells."""

    progress: Callable[[int], None]
    notice: Callable[[str], None]
    message: Callable[[str], None]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def default_jobs(plans: list[SessionPlan]) -> int:
    """Real weights can fill the memory, so they run one session at a time."""
    tiny = all(each.is_tiny for plan in plans for each in plan.checkpoints.values())
    return min(_cores(), _MOST_JOBS) if tiny else 1


def run(plans: list[SessionPlan], logs: Path, jobs: int, events: Events) -> Results:
    """After Ctrl-C, the cells that had finished are kept and the rest are `not-run`."""
    try:
        logs.mkdir(parents=True, exist_ok=True)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"{logs}: cannot be created: {error.strerror}") from error
    with tempfile.TemporaryDirectory(prefix="compat-") as scratch:
        sessions = [(plan, Workspace(Path(scratch, str(n)))) for n, plan in enumerate(plans)]
        try:
            _Pool(sessions, logs, min(jobs, len(plans)), events).drain()
        except KeyboardInterrupt:
            return results_of(sessions, INTERRUPTED)
        return results_of(sessions, "the session ended early; its log says why")


class _Pool:
    def __init__(
        self, sessions: list[tuple[SessionPlan, Workspace]], logs: Path, jobs: int, events: Events
    ) -> None:
        self._waiting = deque(sessions)
        self._running: dict[subprocess.Popen[bytes], tuple[SessionPlan, Workspace]] = {}
        self._logs, self._jobs, self._events = logs, jobs, events
        self._finished_cells = 0
        self._notices: set[str] = set()

    def drain(self) -> None:
        try:
            while self._waiting or self._running:
                while self._waiting and len(self._running) < self._jobs:
                    session = self._waiting.popleft()
                    self._running[self._start(*session)] = session
                time.sleep(0.2)
                self._poll()
        finally:
            for process in self._running:
                process.terminate()
                process.wait()

    def _start(self, plan: SessionPlan, workspace: Workspace) -> "subprocess.Popen[bytes]":
        workspace.write_plan(plan)
        # The user's NOX* variables are meant for their own noxfile.
        variables = {key: value for key, value in os.environ.items() if not key.startswith("NOX")}
        variables.setdefault("OMP_NUM_THREADS", str(max(_cores() // self._jobs, 1)))
        nox = ["--noxfile", str(_NOXFILE), "--nocolor", "--sessions", plan.name]
        with (self._logs / f"{plan.name}.log").open("wb") as log:
            return subprocess.Popen(
                [sys.executable, "-u", "-c", _NOX, *nox, "--", workspace.folder],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=variables,
            )

    def _poll(self) -> None:
        in_flight = 0
        for process, (plan, workspace) in list(self._running.items()):
            ended = process.poll() is not None
            if (notice := workspace.notice()) and notice not in self._notices:
                self._notices.add(notice)
                self._events.notice(notice)
            if ended:
                del self._running[process]
                self._finished_cells += len(plan.cases)
                self._events.message(f"finished {plan.name}")
            else:
                in_flight += workspace.journal.finished()
        self._events.progress(self._finished_cells + in_flight)
