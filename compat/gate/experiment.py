"""Passes a set of moves through the gate, by sweeping the matrix with and without them.

A move takes one package's pin to a newer version. The environments that the moves take away are
the control, and those that they bring are the candidate. The gate compares the cells of the two:
the result of each check or test. A cell that newly gives wrong numbers or raises is run once
more, and if it then passes it is flaky, and does not count against the moves.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from compat.errors import UnavailableError
from compat.gate.changes import Change
from compat.gate.compare import Comparison, compare
from compat.gate.moves import Move, applied
from compat.gate.pairing import pins_of
from compat.gate.trials import Sweep, narrowed, part_of
from compat.matrix.loading import Matrix
from compat.results.model import Cell, Results, merge
from compat.sweep import plan
from compat.sweep.plan import SessionPlan
from compat_harness.cells import Status


class Experiment:
    """An experiment gates one set of moves after another, and sweeps the control only once.

    So each later set may move only packages that the first set moved.
    """

    def __init__(self, matrix: Matrix, sweep: Sweep, say: Callable[[str], None]) -> None:
        self.matrix = matrix
        self.sweep = sweep
        self.say = say
        self.flaky: list[Cell] = []  # as they were when they failed
        self._current_plans = plan.make(matrix)
        self._control_results: Results | None = None

    @property
    def current_sessions(self) -> set[str]:
        """Return the names of the sessions that the matrix has without any move."""
        return {session.name for session in self._current_plans}

    def gate(self, moves: Sequence[Move]) -> Comparison:
        """Sweep the environments that the moves change, and compare them with the control."""
        self.say(f"Trying {', '.join(map(str, moves))}")
        moved_plans = plan.make(applied(self.matrix, moves))
        control = _only_in(self._current_plans, moved_plans)
        candidate = _only_in(moved_plans, self._current_plans)
        if not (control and candidate):
            raise UnavailableError(f"{self.matrix.name}: the bump leaves no cell to compare")
        if self._control_results is None:
            results = self.sweep([*control, *candidate])  # together, so that they run in parallel
            self._control_results = part_of(results, control)
        else:
            results = self.sweep(candidate)
        comparison = compare(part_of(self._control_results, control), part_of(results, candidate))
        return self._without_flakes(comparison, candidate)

    def _without_flakes(self, comparison: Comparison, plans: list[SessionPlan]) -> Comparison:
        """Run the red regressions again, and count those that pass this time as passed."""
        red = [change for change in comparison.blocking if change.cell.status.is_red]
        if not red:
            return comparison
        self.say(f"Running {len(red)} red cells again, to rule out flakes")
        second_try = self.sweep(_plans_to_repeat(red, comparison.candidate, plans))
        failed = {_identity(change.cell) for change in red}
        recovered = tuple(
            cell
            for cell in second_try.cells
            if cell.status is Status.PASS and _identity(cell) in failed
        )
        flaky = {_identity(cell) for cell in recovered}
        self.flaky += [change.cell for change in red if _identity(change.cell) in flaky]
        corrected = merge([comparison.candidate, replace(second_try, cells=recovered)])
        return compare(comparison.baseline, corrected)


def _only_in(plans: list[SessionPlan], others: list[SessionPlan]) -> list[SessionPlan]:
    """Return the plans that `others` lacks. A session's name tells its versions."""
    other_names = {session.name for session in others}
    return [session for session in plans if session.name not in other_names]


def _plans_to_repeat(
    changes: list[Change], results: Results, plans: list[SessionPlan]
) -> list[SessionPlan]:
    """Return plans that run only the changed cases, in only the environments that had a change."""
    session_of = {environment.id: environment.session for environment in results.environments}
    affected = {session_of[change.cell.environment] for change in changes}
    cases = {change.case for change in changes}
    return narrowed([session for session in plans if session.name in affected], cases)


def _identity(cell: Cell) -> Hashable:
    """Return a value that is equal for two runs of the same cell."""
    return pins_of(cell), cell.device, cell.case
