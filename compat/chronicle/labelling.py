"""Says which shipped defect explains a cell of the history, or a change of outputs. Nothing is run.

A *red* cell gave wrong numbers or raised. A *shipped defect* is a row of `facts/defects.toml`. A
sweep also asks that a mismatch be of the size that was measured. The history is where those sizes
come from, so here a row counts as soon as it is written.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from compat.chronicle.folder import Folder, combined
from compat.chronicle.reading import Chronicle
from compat.results.model import Cell, Environment, Results
from compat_harness import checks
from compat_harness.cells import Case, Status
from compat_harness.grid import Grid
from compat_harness.known import CHANGED, Known, shipped_defects
from compat_harness.models.families import built_in

# A fault that these checks find lies in the very outputs that a fingerprint sums up.
_CHECKS_OF_OUTPUTS = ("golden", "parity")


class Labeller:
    """Matches the history's cells with defects: by default, with those that ship today."""

    def __init__(self, defects: Sequence[Known] | None = None) -> None:
        self._defects = shipped_defects() if defects is None else defects
        self._by_case: dict[Case, list[Known]] = {}
        self._admits: dict[tuple[int, str], bool] = {}

    def expecting(self, environment: Environment, case: Case) -> Iterator[Known]:
        """Yield the defects that are about a cell, whatever its outcome."""
        return (defect for defect in self._about(case) if self._is_in(defect, environment))

    def of_failure(
        self, environment: Environment, case: Case, status: Status, detail: str
    ) -> Known | None:
        """Return the first defect that explains how a cell failed."""
        for defect in self.expecting(environment, case):
            # A row with no message excuses a cell by its size, and an error has none.
            can_tell = bool(defect.detail) or status is Status.MISMATCH
            if can_tell and defect.explains(status, detail):
                return defect
        return None

    def of_change(self, before: Environment, after: Environment, case: Case) -> Known | None:
        """Return the first defect of a model's outputs that starts or ends between two releases."""
        candidates = [defect for defect in self._about(case) if CHANGED in defect.status]
        candidates += [
            defect
            for check in _CHECKS_OF_OUTPUTS
            for defect in self._about(replace(case, check=check))
            if Status.MISMATCH.value in defect.status and not defect.detail
        ]
        for defect in candidates:
            if self._is_in(defect, before) != self._is_in(defect, after):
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


def with_known_defects(results: Results, labeller: Labeller | None = None) -> Results:
    """Return the results with each cell marked by today's defects, and by no earlier one."""
    labeller = labeller or Labeller()
    environments = {environment.id: environment for environment in results.environments}
    cells = (_marked(cell, environments[cell.environment], labeller) for cell in results.cells)
    return replace(results, cells=tuple(cells))


def _marked(cell: Cell, environment: Environment, labeller: Labeller) -> Cell:
    defect = None
    if cell.status is not Status.PASS:
        defect = labeller.of_failure(environment, cell.case, cell.status, cell.detail)
    elif cell.check == "forward":
        expected = labeller.expecting(environment, cell.case)
        defect = next((row for row in expected if row.marks_passing(cell.detail)), None)
    reason = defect.reason if defect else None
    if reason == cell.known:
        return cell
    return replace(cell, known=reason, known_by="compat" if defect else None)


def annotate(folder: Folder) -> Counter[str]:
    """Bring every file in line with today's defects and checks. Return what that came to."""
    tally: Counter[str] = Counter()
    labeller = Labeller()

    def relabel(held: Results | None) -> Results | None:
        if held is None:
            return None
        kept = tuple(cell for cell in held.cells if has_meaning(cell.family, cell.check))
        marked = with_known_defects(replace(held, cells=kept), labeller)
        tally["cells dropped"] += len(held.cells) - len(kept)
        tally["red cells"] += sum(cell.status.is_red for cell in marked.cells)
        tally["red cells untraced"] += sum(cell.is_unexpected for cell in marked.cells)
        return combined(None, marked)

    for release in folder.releases():
        is_rewritten = folder.update(release, relabel)
        tally["files rewritten"] += is_rewritten
    return tally


def false_claims(chronicle: Chronicle, labeller: Labeller) -> dict[str, dict[str, list[str]]]:
    """Return where a defect expects red cells and all of them pass: releases, by reason and family.

    Each attention path is judged by itself.
    """
    is_red: dict[tuple[str, str, str, str, str], bool] = {}
    for slot, entries in chronicle.entries.items():
        case = slot.case
        for release, entry in entries.items():
            for defect in labeller.expecting(entry.environment, case) if entry.status.ran else ():
                if CHANGED not in defect.status:  # which is about cells that pass
                    claim = (defect.reason, case.family, release, case.attention, slot.flash)
                    is_red[claim] = is_red.get(claim, False) or entry.status.is_red
    found: dict[str, dict[str, list[str]]] = {}
    for (reason, family, release, _, _), holds in is_red.items():
        if not holds:
            releases = found.setdefault(reason, {}).setdefault(family, [])
            if release not in releases:
                releases.append(release)
    return found


@cache
def has_meaning(family: str, check: str) -> bool:
    """Say whether a check still exists, and still applies to a family."""
    if not checks.is_built_in(check) or check not in checks.named(check).cell_names:
        return False
    # No folder of this package is a model, so the name means a shipped family or a type.
    found = built_in(family, beside=Path(__file__).parent)
    if found is None:
        return False
    return check in {case.check for case in Grid({family: found}, ["eager"], []).cases([check])}
