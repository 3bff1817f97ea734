"""Runs plans with a progress bar, for the commands that sweep."""

import signal
from collections.abc import Callable
from pathlib import Path

from rich import progress

from compat.cli.output import say, stderr
from compat.errors import UnavailableError
from compat.results.model import Results
from compat.sweep.plan import SessionPlan
from compat.sweep.run import pool as driver
from compat.sweep.run import session


def with_weights(plans: list[SessionPlan]) -> list[SessionPlan]:
    for name, checkpoint in plans[0].checkpoints.items() if plans else ():
        if checkpoint.folder is None:
            say(f"Fetching {name}")
    return session.with_weights(plans)


def sweep(
    plans: list[SessionPlan],
    logs: Path,
    jobs: int | None,
    tell: Callable[[str], None] = say,
    journals: Path | None = None,
) -> Results:
    # A cancelled CI job or `docker stop` ends a sweep as Ctrl-C does, with its results kept.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    jobs = min(jobs or driver.default_jobs(plans), len(plans))
    total = sum(len(plan.cases) for plan in plans)
    tell(f"Cells: {total}. Environments: {len(plans)}, {jobs} at a time. Logs: {logs}")
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    bar = progress.Progress(
        *columns, console=stderr, transient=True, disable=not stderr.is_terminal
    )
    with bar:
        task = bar.add_task("", total=total)
        events = driver.Events(lambda done: bar.update(task, completed=done), say, tell)
        return driver.run(plans, logs, jobs, events, journals)


def trial_sweep(logs: Path, jobs: int | None) -> Callable[[list[SessionPlan]], Results]:
    """For a search: it says little, and Ctrl-C ends the search and not just one step."""

    def run(plans: list[SessionPlan]) -> Results:
        results = sweep(session.with_weights(plans), logs, jobs, lambda message: None)
        if any(cell.detail == driver.INTERRUPTED for cell in results.cells):
            raise UnavailableError("Could not tell: interrupted.")
        return results

    return run
