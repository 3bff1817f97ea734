"""Finds which releases made `compat bump` fail, and the newest versions that are still safe."""

from dataclasses import dataclass, replace
from functools import partial

from compat.bump.experiment import Experiment, moved_pins
from compat.gate.changes import Change
from compat.gate.compare import Comparison, GateResult
from compat.gate.regression import RegressionTest, name_of
from compat.index.listing import Index
from compat.trials import search
from compat.trials.search import Boundary, Move, Step
from compat_harness.cells import Status


@dataclass(frozen=True)
class Blame:
    """What the search learned about a bump that failed."""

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
        test = RegressionTest(replace(comparison, changes=traceable), experiment.sweep)
        judge = partial(_trial, experiment, test)
        cause = f"{name_of(traceable[0].cell.case)}: {traceable[0].cause}"
        kept, found = search.cut_back(moves, judge, cause, index, experiment.say)
        boundaries.update((boundary.package, boundary) for boundary in found)
        # With the very same moves, another round would fail in the same way, for ever.
        if not kept or set(kept) == set(moves):
            break
        moves = kept
        # The search watches only the cells that regressed, so its answer faces the whole gate.
        comparison = experiment.gate(moves)
    safe = moves if comparison.verdict is GateResult.PASSES else []
    return Blame(list(boundaries.values()), safe)


def _trial(experiment: Experiment, test: RegressionTest, moves: list[Move]) -> Step:
    return test.judge(moves[-1].new, experiment.candidate_plans(moves), moved_pins(moves))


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
