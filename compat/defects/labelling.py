"""Finds the shipped defects that are about a stored cell. Nothing is run."""

from collections.abc import Iterator, Sequence

from compat.results.model import Environment
from compat_harness.cells import Case
from compat_harness.known import Known, shipped_defects


class DefectIndex:
    """Some defects, by default those that ship today. It remembers what it has looked up."""

    def __init__(self, defects: Sequence[Known] | None = None) -> None:
        self._defects = shipped_defects() if defects is None else defects
        self._by_case: dict[Case, list[Known]] = {}
        self._admits: dict[tuple[int, str], bool] = {}

    def expecting(self, environment: Environment, case: Case) -> Iterator[Known]:
        """Yield the defects that are about a cell, whatever its outcome."""
        return (defect for defect in self.about(case) if self.is_in(defect, environment))

    def about(self, case: Case) -> list[Known]:
        """Return the defects that are about a case, in any release."""
        if case not in self._by_case:
            self._by_case[case] = [defect for defect in self._defects if defect.selects_case(case)]
        return self._by_case[case]

    def is_in(self, defect: Known, environment: Environment) -> bool:
        """Say whether a defect lies in the releases of an environment."""
        key = (id(defect), environment.id)
        if key not in self._admits:
            versions = {**environment.pins, **environment.packages}
            self._admits[key] = defect.admits(versions) and defect.runs_on(environment.device)
        return self._admits[key]
