"""Tells a flaky cell from one that really fails, by running it again.

A release can leak state from one call into the next, and then a cell fails after others and passes
alone. So a cell is never rerun alone: all that ran before it runs again too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from compat.gate.changes import Change, ChangeKind, transition
from compat.gate.failures import ended_its_worker
from compat.results.model import Cell, Results
from compat.sweep.session_plan import SessionPlan
from compat.trials.sweeps import Sweep, narrowed
from compat_harness.cells import PROCESS_END, Case, Status


@dataclass(frozen=True)
class SecondTry:
    """What came of running some red cells again."""

    results: Results  # those of the first try, with each flaky cell's second outcome in its place
    flaky: list[Cell]  # as they were when they failed


def try_again(
    suspects: Sequence[Change], results: Results, plans: Sequence[SessionPlan], sweep: Sweep
) -> SecondTry:
    """Run the cell of each suspect again. `plans` are those that gave `results`."""
    session_of = {environment.id: environment.session for environment in results.environments}
    affected = {session_of[change.cell.environment] for change in suspects}
    cases = {change.cell.case for change in suspects}
    second = sweep(narrowed([session for session in plans if session.name in affected], cases))

    flaky: list[Cell] = []
    cells: list[Cell] = []
    for environment in results.environments:
        session = _TwoTries(
            first={cell.case: cell for cell in results.cells if cell.environment == environment.id},
            second={cell.case: cell for cell in second.cells if cell.pins == environment.pins},
        )
        own = [change for change in suspects if change.cell.environment == environment.id]
        recovered = session.recovered(own)
        flaky += recovered
        # The cells keep their environment's id, which a second build may have changed.
        cells += [replace(cell, environment=environment.id) for cell in session.without(recovered)]
    return SecondTry(replace(results, cells=tuple(cells)), flaky)


@dataclass(frozen=True)
class _TwoTries:
    """One environment's cells on the first try and on the second."""

    first: dict[Case, Cell]
    second: dict[Case, Cell]

    def recovered(self, suspects: list[Change]) -> list[Cell]:
        """Return the suspects' cells whose failure did not come again."""
        if not self._was_repeated():
            return []
        # One broken file is the cell of every change that it caused, and is listed only once.
        cells = {change.cell.case: change.cell for change in suspects if self._is_gone(change)}
        return list(cells.values())

    def without(self, flaky: list[Cell]) -> list[Cell]:
        """Return the first try's cells, with the second outcome of each flaky one."""
        outdated = {cell.case for cell in flaky}
        if any(ended_its_worker(cell) and cell.case != PROCESS_END for cell in flaky):
            # What followed the crash had a fresh process, and only now ran after all the others.
            outdated.update(case for case, cell in self.second.items() if cell.status.is_red)
        cells = dict(self.first)
        for case in outdated & self.second.keys():
            cells[case] = self.second[case]
        for case in outdated - self.second.keys():
            del cells[case]  # a crash at the end of the process has no cell when it does not recur
        return list(cells.values())

    def _was_repeated(self) -> bool:
        """Say whether the session ran again, with no new gap or crash to alter what follows."""
        for case, cell in self.second.items():
            earlier = self.first.get(case)
            if earlier is None and cell.status.is_red and case != PROCESS_END:
                return False  # such as a file that this time could not be imported
            is_new = earlier is None or earlier.status is not cell.status
            is_gap = cell.status in (Status.NOT_RUN, Status.UNRESOLVABLE)
            if is_new and (is_gap or ended_its_worker(cell)):
                return False
        return bool(self.second)

    def _is_gone(self, suspect: Change) -> bool:
        """Say whether a suspect's cell now passes, or fails only as it did before the bump."""
        again = self.second.get(suspect.cell.case)
        if again is None:
            return suspect.cell.case == PROCESS_END  # which has a cell only if it goes wrong
        if again.device != suspect.cell.device or not again.status.ran:
            return False
        change = transition(suspect.before, again)
        if suspect.kind is ChangeKind.CHANGED:  # it passed the first time too, so that is no proof
            return change is None
        if again.status is Status.PASS:
            return True
        return suspect.before is not None and change is not None and not change.blocks
