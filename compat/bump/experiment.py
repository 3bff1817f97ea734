"""Tests the moves of `compat bump`, by running the checks with and without them.

A red cell that the answer rests on is run once more. If it then passes it is flaky, and does not
count.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from compat.bump.flakes import try_again
from compat.bump.moves import applied
from compat.errors import UnavailableError
from compat.gate.changes import Change, ChangeKind
from compat.gate.compare import Comparison, GateResult, compare
from compat.gate.pairing import MovedPins
from compat.matrix.loading import Matrix
from compat.results.model import Cell, Results
from compat.sweep import plan
from compat.sweep.session_plan import SessionPlan
from compat.trials.search import Move
from compat.trials.sweeps import Sweep, part_of


class Experiment:
    """Gates one set of moves after another, and sweeps the baseline only once.

    So each set may move only packages that `all_moves` moves, and the first set is `all_moves`.
    `matrix_after` gives the candidate's matrix, if that takes more than putting the moves in.
    """

    def __init__(
        self,
        matrix: Matrix,
        all_moves: Sequence[Move],
        sweep: Sweep,
        say: Callable[[str], None],
        matrix_after: Callable[[Sequence[Move]], Matrix] | None = None,
    ) -> None:
        self._matrix_after = matrix_after or partial(applied, matrix)
        self.sweep = sweep
        self.say = say
        self.flaky: list[Cell] = []  # as they were when they failed
        self._matrix = matrix
        self._all_moves = all_moves
        self._current_plans = plan.make(matrix)
        self._baseline_results: Results | None = None

    def gate(self, moves: Sequence[Move]) -> Comparison:
        """Sweep the environments that the moves change, and compare them with the baseline."""
        self.say(f"Trying {', '.join(map(str, moves))}")
        baseline, candidate = self._baseline_plans(moves), self.candidate_plans(moves)
        if not (baseline and candidate):
            raise UnavailableError(f"{self._matrix.name}: the bump leaves no cell to compare")
        if self._baseline_results is None:
            results = self.sweep([*baseline, *candidate])  # together, so that they run in parallel
            self._baseline_results = part_of(results, baseline)
        else:
            results = self.sweep(candidate)
        before = part_of(self._baseline_results, baseline)
        comparison = compare(before, part_of(results, candidate), moved_pins(moves))
        comparison = self._without_candidate_flakes(comparison, candidate)
        if comparison.verdict is not GateResult.PASSES:
            return comparison
        # The gate excuses a failure that the baseline has too, so the baseline's must be real.
        comparison = self._without_baseline_flakes(comparison, baseline)
        # If it was not, the candidate's failure now counts, and may be a flake in its turn.
        return self._without_candidate_flakes(comparison, candidate)

    def candidate_plans(self, moves: Sequence[Move]) -> list[SessionPlan]:
        """Return the sessions that hold the new version of any of the moves."""
        # `latest` or a range can select a release that these moves hold back. It would fail them.
        held_back = [move for move in self._all_moves if move not in moves]
        return [
            session
            for session in plan.make(self._matrix_after(moves))
            if _has_new_version(session, moves) and not _has_new_version(session, held_back)
        ]

    def _baseline_plans(self, moves: Sequence[Move]) -> list[SessionPlan]:
        """Return the sessions that hold a pin that moves, and no release that is on trial."""
        return [
            session
            for session in self._current_plans
            if any(session.spec.pins.get(move.package) == move.old for move in moves)
            and not _has_new_version(session, [*moves, *self._all_moves])
        ]

    def _without_candidate_flakes(
        self, comparison: Comparison, plans: list[SessionPlan]
    ) -> Comparison:
        """Run the red and the changed cells again, and drop those that do not come back."""
        suspects = [
            change
            for change in comparison.blocking
            if change.cell.status.is_red or change.kind is ChangeKind.CHANGED
        ]
        if not suspects:
            return comparison
        self.say(f"Running {len(suspects)} red or changed cells again, to rule out flakes")
        second_try = try_again(suspects, comparison.candidate, plans, self.sweep)
        self.flaky += second_try.flaky
        return compare(comparison.baseline, second_try.results, comparison.moved)

    def _without_baseline_flakes(
        self, comparison: Comparison, plans: list[SessionPlan]
    ) -> Comparison:
        """Run the baseline's side of each cell that is red on both sides again."""
        excuses = [
            Change(ChangeKind.STILL_FAILING, None, change.before)
            for change in comparison.changes
            if change.kind is ChangeKind.STILL_FAILING
            and change.before
            and change.before.is_unexpected
        ]
        if not excuses:
            return comparison
        self.say(f"Running {len(excuses)} red cells of the current pins again, to rule out flakes")
        second_try = try_again(excuses, comparison.baseline, plans, self.sweep)
        self.flaky += second_try.flaky
        return compare(second_try.results, comparison.candidate, comparison.moved)


def moved_pins(moves: Iterable[Move]) -> MovedPins:
    """Return the moves in the form that the gate takes."""
    return {(move.package, move.new): move.old for move in moves}


def _has_new_version(session: SessionPlan, moves: Iterable[Move]) -> bool:
    return any(session.spec.pins.get(move.package) == move.new for move in moves)
