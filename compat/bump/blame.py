"""Finds which releases made `compat bump` fail, and the newest versions that are still safe.

A bump is a set of *moves*, each of which takes one package's pinned version to a newer one. It
fails the *gate* if some *cell*, the result of one check or test, is worse than it was before.

Then the moves that do no harm are kept. Each of the others is bisected, which names its first bad
release, and is cut back to the release before that.
"""

from dataclasses import dataclass, replace

from packaging.version import Version

from compat.bump.experiment import Experiment, moved_pins
from compat.bump.moves import Move
from compat.gate.changes import Change
from compat.gate.compare import Comparison, GateResult
from compat.gate.regression import RegressionTest, bad_step
from compat.index.listing import Index
from compat.trials import search
from compat.trials.bisection import versions_between
from compat.trials.search import Boundary, Mark, Step
from compat_harness.cells import Status


@dataclass(frozen=True)
class Blame:
    """This is what the search learned about a bump that failed."""

    boundaries: list[Boundary]  # the first bad release of each package that is to blame
    safe: list[Move]  # these passed the whole gate together; empty if no set did


def assign_blame(
    experiment: Experiment, index: Index, moves: list[Move], failure: Comparison
) -> Blame:
    """Cut back the moves that gave `failure`, until they pass the gate or none is left."""
    boundaries: dict[str, Boundary] = {}
    comparison = failure
    while comparison.verdict is GateResult.FAILS:
        traceable = _traceable(comparison)
        if not traceable:
            break
        retreat = _Retreat(experiment, index, replace(comparison, changes=traceable))
        retreat.cut_back(moves)
        boundaries.update(retreat.boundaries)
        # With the very same moves, another round would fail in the same way, for ever.
        if not retreat.kept or set(retreat.kept) == set(moves):
            break
        moves = retreat.kept
        # A retreat watches only the cells that regressed, so its answer faces the whole gate again.
        comparison = experiment.gate(moves)
    safe = moves if comparison.verdict is GateResult.PASSES else []
    return Blame(list(boundaries.values()), safe)


def _traceable(failure: Comparison) -> list[Change]:
    """Return the failures that the current pins are known to lack. A search needs a good end."""
    if not any(cell.status.ran for cell in failure.baseline.cells):
        return []
    untested = (Status.NOT_RUN, Status.UNRESOLVABLE)
    return [
        change
        for change in failure.blocking
        if change.before is None or change.before.status not in untested
    ]


class _Retreat:
    """A retreat is one round of cutting moves back, until the cells of one failure pass."""

    def __init__(self, experiment: Experiment, index: Index, failure: Comparison) -> None:
        self.kept: list[Move] = []  # every trial is made on top of these
        self.boundaries: dict[str, Boundary] = {}  # by package
        self._experiment = experiment
        self._index = index
        self._test = RegressionTest(failure, experiment.sweep)

    def cut_back(self, moves: list[Move]) -> None:
        """Keep the moves that do no harm, and take each of the others as far as it can go."""
        suspects = self._keep_harmless(moves)
        for move in suspects:
            # If all the others are cleared, this move is known to be bad without a trial.
            whole_move = self._known_bad(move) if len(suspects) == 1 else self._try(move)
            if whole_move.mark is Mark.GOOD:
                reached = move.new
            else:
                self.boundaries[move.package] = self._bisect(move, whole_move)
                reached = self.boundaries[move.package].last_good
            if reached != move.old:
                self.kept.append(replace(move, new=reached))

    def _keep_harmless(self, moves: list[Move]) -> list[Move]:
        """Keep each move under which the cells pass, and return the rest, which is never empty."""
        suspects = list(moves)
        # One package may need another's move, so each that is cleared gives the rest a new chance.
        while len(suspects) > 1:
            harmless = self._first_harmless(suspects)
            if harmless is None:
                break
            self.kept.append(harmless)
            suspects.remove(harmless)
        return suspects

    def _first_harmless(self, moves: list[Move]) -> Move | None:
        for move in moves:
            if self._try(move).mark is Mark.GOOD:
                return move
        return None

    def _known_bad(self, move: Move) -> Step:
        change = self._test.evidence.blocking[0]
        return bad_step(move.new, change.cell.case, change.cause)

    def _bisect(self, move: Move, bad_end: Step) -> Boundary:
        """Find the first bad release between the two ends of a move."""
        versions = [move.old, move.new]  # a pull request may also move a package down
        if Version(move.old) < Version(move.new):
            versions = versions_between(move.old, move.new, move.package, self._index)
        return search.first_bad(
            move.package, versions, lambda version: self._try(replace(move, new=version)), [bad_end]
        )

    def _try(self, move: Move) -> Step:
        """Run the cells that regressed, with this move beside those that are kept."""
        moves = [*self.kept, move]
        step = self._test.judge(
            move.new, lambda: self._experiment.candidate_plans(moves), moved_pins(moves)
        )
        self._experiment.say(f"{move.package} {step.version}: {step.mark.value}")
        return step
