"""Cuts plans and results down to what a trial of other pins needs."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from compat.results.model import Results
from compat.sweep.session_plan import SessionPlan
from compat_harness.cells import Case

# Runs the planned sessions. The command line supplies it, with its progress bar and log folder.
Sweep = Callable[[list[SessionPlan]], Results]


def part_of(results: Results, plans: Iterable[SessionPlan]) -> Results:
    """Return only the environments and cells that these plans gave."""
    sessions = {session.name for session in plans}
    environments = {
        environment.id: environment
        for environment in results.environments
        if environment.session in sessions
    }
    cells = tuple(cell for cell in results.cells if cell.environment in environments)
    return replace(results, environments=tuple(environments.values()), cells=cells)


def narrowed(plans: Iterable[SessionPlan], cases: Collection[Case]) -> list[SessionPlan]:
    """Return the plans that have any of these cases, each cut off after the last of them."""
    cut_down = [session.narrowed(cases) for session in plans]
    return [session for session in cut_down if session.cases]
