"""Runs chosen cells on one release after another, and marks each release good or bad."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from compat.errors import CompatError, ExitCode
from compat.gate.compare import Change, Comparison, compare
from compat.gate.search import Mark, Step
from compat.matrix.loading import Matrix
from compat.results.model import Results
from compat.sweep import plan
from compat.sweep.plan import SessionPlan
from compat_harness.cells import Case, Status
from compat_harness.checks import is_built_in

Sweep = Callable[[list[SessionPlan]], Results]


def part_of(results: Results, plans: Iterable[SessionPlan]) -> Results:
    names = {each.name for each in plans}
    kept = {each.id: each for each in results.environments if each.session in names}
    cells = tuple(cell for cell in results.cells if cell.environment in kept)
    return replace(results, environments=tuple(kept.values()), cells=cells)


def cases_of(changes: Iterable[Change]) -> set[Case]:
    return {(change.before or change.cell).case for change in changes}


def narrowed(plans: Iterable[SessionPlan], cases: Collection[Case]) -> list[SessionPlan]:
    return [each for whole in plans if (each := whole.narrowed(cases)).cases]


def name_of(case: Case) -> str:
    return f"{case.family} {case.attention} {case.check}" if is_built_in(case.check) else case.check


@dataclass(frozen=True)
class Watch:
    """The cells that regressed in `evidence`, as a test for other versions."""

    evidence: Comparison
    sweep: Sweep

    def judge(self, version: str, matrix: Matrix, skip: Collection[str] = ()) -> Step:
        """Sessions named in `skip` are not run."""
        cases = cases_of(self.evidence.blocking)
        try:
            planned = [each for each in plan.make(matrix) if each.name not in skip]
        except CompatError as error:  # such as no contemporary release
            return Step(version, Mark.SKIPPED, str(error))
        if not (plans := narrowed(planned, cases)):
            return Step(version, Mark.BAD, "the matrix excludes these cells")
        baseline = self.evidence.baseline
        watched = tuple(cell for cell in baseline.cells if cell.case in cases)
        results = self.sweep(plans)
        found = compare(replace(baseline, cells=watched), results)
        # Releases can be unusable in ways that say nothing of the fault being looked for.
        telling = {Status.MISMATCH, Status.ERROR, *(c.cell.status for c in self.evidence.blocking)}
        failing = [c for c in found.blocking if c.after or not self._is_elsewhere(c, results)]
        for change in failing:
            if change.cell.status in telling:
                subject = name_of((change.before or change.cell).case)
                return Step(version, Mark.BAD, f"{subject}: {change.cause}")
        doubts = [*failing, *(c for c in found.changes if c.exit_code is ExitCode.COULD_NOT_TELL)]
        return Step(version, Mark.SKIPPED, doubts[0].cause) if doubts else Step(version, Mark.GOOD)

    def _is_elsewhere(self, change: Change, results: Results) -> bool:
        """Absent only because this trial left its environment out."""
        return any(cell.case == change.cell.case for cell in results.cells)
