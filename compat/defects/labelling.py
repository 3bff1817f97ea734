"""Says which shipped defect explains a stored cell, or a change of outputs. Nothing is run.

A sweep also asks that a mismatch be of the size that was measured. The history is where those sizes
come from, so here a defect counts as soon as it is written down.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from compat.results.model import Cell, Environment
from compat.results.series import Point
from compat_harness import checks
from compat_harness.cells import Case, Status
from compat_harness.known import CHANGED, Known, shipped_defects


class Labeller:
    """Matches the history's cells with defects: by default, with those that ship today."""

    def __init__(self, defects: Sequence[Known] | None = None) -> None:
        self._defects = shipped_defects() if defects is None else defects
        self._by_case: dict[Case, list[Known]] = {}
        self._admits: dict[tuple[int, str], bool] = {}

    def expecting(self, environment: Environment, case: Case) -> Iterator[Known]:
        """Yield the defects that are about a cell, whatever its outcome."""
        return (defect for defect in self._about(case) if self._is_in(defect, environment))

    def of_failure(self, environment: Environment, cell: Cell) -> Known | None:
        """Return the first defect that explains how a cell failed."""
        for defect in self.expecting(environment, cell.case):
            # A row with no message excuses a cell by its size, and an error has none.
            can_tell = bool(defect.detail) or cell.status is Status.MISMATCH
            if can_tell and defect.explains(cell.status, cell.detail):
                return defect
        return None

    def of_change(self, before: Point, after: Point) -> Known | None:
        """Return the first defect of a model's outputs that starts or ends between two releases."""
        case = after.cell.case
        candidates = [defect for defect in self._about(case) if CHANGED in defect.status]
        candidates += [
            defect
            for check in filter(checks.compares_outputs, checks.check_names())
            for defect in self._about(replace(case, check=check))
            if Status.MISMATCH.value in defect.status and not defect.detail
        ]
        for defect in candidates:
            if self._is_in(defect, before.environment) != self._is_in(defect, after.environment):
                return defect
        return None

    def _about(self, case: Case) -> list[Known]:
        if case not in self._by_case:
            self._by_case[case] = [defect for defect in self._defects if defect.selects_case(case)]
        return self._by_case[case]

    def _is_in(self, defect: Known, environment: Environment) -> bool:
        key = (id(defect), environment.id)
        if key not in self._admits:
            versions = {**environment.pins, **environment.packages}
            self._admits[key] = defect.admits(versions) and defect.runs_on(environment.device)
        return self._admits[key]
