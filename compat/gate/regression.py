"""Tests one release for a regression that was already found, by watching the cells it broke."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from compat.gate.changes import Change, ChangeKind
from compat.gate.compare import Comparison, compare
from compat.gate.pairing import CellIndex, MovedPins, containers_of
from compat.results.model import Cell, Results
from compat.sweep.session_plan import SessionPlan
from compat.trials.search import Step, TrialResult
from compat.trials.sweeps import Sweep, narrowed
from compat_harness.cells import Case, Status
from compat_harness.checks import is_built_in


def name_of(case: Case) -> str:
    """Return a short name for a case. A project's test goes by its node id alone."""
    if is_built_in(case.check):
        return f"{case.family} {case.attention} {case.check}"
    return case.check


def bad_step(version: str, case: Case, cause: str) -> Step:
    """Return the step that marks a release as bad, because of what happened to this case."""
    return Step(version, TrialResult.BAD, f"{name_of(case)}: {cause}")


@dataclass(frozen=True)
class RegressionTest:
    """A test of other releases, by the cases that failed the gate in `evidence`."""

    evidence: Comparison
    sweep: Sweep

    def judge(self, version: str, plans: list[SessionPlan], moved: MovedPins | None = None) -> Step:
        """Mark `version` as good, bad or skipped. `plans` are the sessions that have it."""
        cases = {change.case for change in self.evidence.blocking}
        plans = narrowed(plans, cases)
        if not plans:
            return Step(version, TrialResult.BAD, "the matrix excludes these cells")
        results = self.sweep(plans)
        # The other cells ran only in case the fault depends on them, and may fail for other causes.
        watched = cases.union(*map(containers_of, cases))
        trial = compare(_only(watched, self.evidence.baseline), _only(watched, results), moved)
        step = self._mark(version, trial)
        gap = self._first_new_gap(results, moved)
        if step.mark is TrialResult.GOOD and gap:  # the fault had no fair chance to show itself
            return Step(version, TrialResult.SKIPPED, gap.detail)
        return step

    def _first_new_gap(self, results: Results, moved: MovedPins | None) -> Cell | None:
        """Return a cell that did not run or did not install, where the baseline's did."""
        baseline = CellIndex(self.evidence.baseline, moved)
        for cell in results.cells:
            if cell.status in (Status.NOT_RUN, Status.UNRESOLVABLE):
                partner = baseline.partner_of(cell)
                if partner is None or partner.status is not cell.status:
                    return cell
        return None

    def _mark(self, version: str, trial: Comparison) -> Step:
        """Turn the comparison of one trial with the baseline into a step of the search."""
        failures = [change for change in trial.blocking if not _ran_elsewhere(change, trial)]
        signs_of_fault = self._signs_of_fault()
        for change in failures:
            if change.kind is ChangeKind.CHANGED or change.cell.status in signs_of_fault:
                return bad_step(version, change.case, change.cause)
        # A release is not cleared of changing outputs that were not compared.
        changed = {
            change.case for change in self.evidence.blocking if change.kind is ChangeKind.CHANGED
        }
        uncompared = [change for change in trial.uncompared if change.case in changed]
        inconclusive = failures + trial.doubts + uncompared
        if inconclusive:
            return Step(version, TrialResult.SKIPPED, inconclusive[0].cause)
        return Step(version, TrialResult.GOOD)

    def _signs_of_fault(self) -> set[Status]:
        """Return the statuses by which a watched cell shows that a release has the fault.

        A release can be unusable in a way that says nothing of the fault, such as not installing.
        That makes it bad only if it is how the fault first showed itself.
        """
        broken = [
            change for change in self.evidence.blocking if change.kind is not ChangeKind.CHANGED
        ]
        if not broken:  # the fault is only other outputs, so even a crash says nothing of it
            return set()
        return {Status.MISMATCH, Status.ERROR, *(change.cell.status for change in broken)}


def _only(cases: Collection[Case], results: Results) -> Results:
    return replace(results, cells=tuple(cell for cell in results.cells if cell.case in cases))


def _ran_elsewhere(change: Change, trial: Comparison) -> bool:
    """Say whether a cell is absent only because the trial left its environment out."""
    if change.after:
        return False
    return any(cell.case == change.case for cell in trial.candidate.cells)
