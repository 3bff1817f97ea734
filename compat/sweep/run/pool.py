"""Runs planned sessions through nox, several at a time, and gathers their results."""

import os
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from compat.errors import InputError
from compat.results.model import Results
from compat.sweep.plan import SessionPlan
from compat.sweep.record import results_of
from compat.sweep.run.processes import SessionProcess
from compat.sweep.workspace import Workspace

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
    return min(_cores(), _MOST_JOBS) if all(map(_is_tiny, plans)) else 1


def _is_tiny(plan: SessionPlan) -> bool:
    return all(each.is_tiny for each in plan.checkpoints.values())


def _threads(plan: SessionPlan, jobs: int) -> int:
    """Tiny models gain nothing from threads, whose spinning makes a busy machine far slower."""
    return 1 if _is_tiny(plan) and not plan.project else max(_cores() // jobs, 1)


def run(
    plans: list[SessionPlan], logs: Path, jobs: int, events: Events, journals: Path | None = None
) -> Results:
    """After Ctrl-C, the cells that had finished are kept and the rest are `not-run`.

    Cells that `journals` already has do not run again.
    """
    try:
        logs.mkdir(parents=True, exist_ok=True)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"{logs}: cannot be created: {error.strerror}") from error
    with ExitStack() as cleanup:
        folder = journals or cleanup.enter_context(tempfile.TemporaryDirectory(prefix="compat-"))
        sessions = [(plan, Workspace(Path(folder, str(n)))) for n, plan in enumerate(plans)]
        pool = _Pool(logs, min(jobs, len(plans)), events)
        try:
            pool.drain(sessions)
        except KeyboardInterrupt:
            return results_of(sessions, INTERRUPTED)
        except OSError as error:
            return results_of(sessions, f"the sweep could not go on: {error.strerror}")
        cause = "no space left on device" if pool.ran_out_of_room else "its log says why"
        return results_of(sessions, f"the session ended early; {cause}")


class _Pool:
    def __init__(self, logs: Path, jobs: int, events: Events) -> None:
        self.ran_out_of_room = False
        self._running: list[SessionProcess] = []
        self._logs, self._jobs, self._events = logs, jobs, events
        self._finished_cells = 0
        self._notices: set[str] = set()

    def drain(self, sessions: list[tuple[SessionPlan, Workspace]]) -> None:
        waiting = deque(each for each in sessions if each[1].reopen())
        self._finished_cells = sum(len(p.cases) for p, _ in sessions) - sum(
            len(p.cases) for p, _ in waiting
        )
        ended = threading.Event()
        try:
            while waiting or self._running:
                while waiting and len(self._running) < self._jobs:
                    plan, workspace = waiting.popleft()
                    log, threads = self._logs / f"{plan.name}.log", _threads(plan, self._jobs)
                    self._running.append(SessionProcess(plan, workspace, log, threads, ended))
                ended.wait(0.3)
                ended.clear()
                self._poll()
        finally:
            for process in self._running:
                process.stop()

    def _poll(self) -> None:
        in_flight = 0
        for process in list(self._running):
            has_ended = process.has_ended
            if (notice := process.workspace.notice()) and notice not in self._notices:
                self._notices.add(notice)
                self._events.notice(notice)
            if has_ended:
                process.stop()
                self._running.remove(process)
                self.ran_out_of_room |= process.ran_out_of_room
                self._finished_cells += len(process.plan.cases)
                self._events.message(f"finished {process.plan.name}")
            else:
                in_flight += process.workspace.journal.finished()
        self._events.progress(self._finished_cells + in_flight)
