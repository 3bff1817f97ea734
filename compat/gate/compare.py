"""What changed from a baseline to a candidate, and whether that is acceptable."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from compat.errors import ExitCode
from compat.gate.pairing import Pins, Run, pins_of
from compat.results.model import Cell, Environment, Results
from compat_harness.cells import Status
from compat_harness.checks import is_built_in
from compat_harness.known import shipped_defects

_WEAKER = ("measured", "emulated")


class Kind(str, Enum):
    REGRESSION = "regressions"
    LOST = "lost"
    NOT_RUN = "not_run"
    FIXED = "fixed"
    STILL_FAILING = "still_failing"


@dataclass(frozen=True)
class Change:
    """`cell` is the candidate's, or the baseline's if the candidate has none."""

    kind: Kind
    before: Cell | None
    cell: Cell
    exit_code: ExitCode = ExitCode.FINE
    note: str = ""

    @property
    def after(self) -> Cell | None:
        return None if self.cell is self.before else self.cell

    @property
    def failing_cell(self) -> Cell:
        """The side that shows the fault."""
        return self.before if self.before and self.kind is Kind.FIXED else self.cell

    @property
    def cause(self) -> str:
        return self.note or self.failing_cell.known or self.failing_cell.detail


@dataclass(frozen=True)
class Finding:
    """Changes with one cause."""

    changes: list[Change]

    @property
    def first(self) -> Change:
        return self.changes[0]


@dataclass(frozen=True)
class Difference:
    """The packages that differ between two environments: name -> (before, after)."""

    before: Environment
    after: Environment
    packages: dict[str, tuple[str | None, str | None]]


@dataclass(frozen=True)
class Comparison:
    baseline: Results
    candidate: Results
    changes: list[Change]
    unchanged: list[Cell]
    paired: dict[tuple[str, str], None]  # environment ids, in order

    @property
    def exit_code(self) -> ExitCode:
        codes = {change.exit_code for change in self.changes}
        if self.paired and ExitCode.PROBLEM_FOUND in codes:
            return ExitCode.PROBLEM_FOUND
        incomplete = ExitCode.COULD_NOT_TELL in codes or self.candidate.missing_shards
        ran = any(cell.status.ran for cell in (*self.baseline.cells, *self.candidate.cells))
        return ExitCode.COULD_NOT_TELL if incomplete or not (self.paired and ran) else ExitCode.FINE

    @property
    def blocking(self) -> list[Change]:
        return [change for change in self.changes if change.exit_code is ExitCode.PROBLEM_FOUND]

    @cached_property
    def findings(self) -> dict[Kind, list[Finding]]:
        groups: dict[object, Finding] = {}
        for change in self.changes:
            groups.setdefault(_cause_key(change), Finding([])).changes.append(change)
        ordered = sorted(groups.values(), key=lambda f: (not f.first.exit_code, -len(f.changes)))
        return {kind: [each for each in ordered if each.first.kind is kind] for kind in Kind}

    @cached_property
    def differences(self) -> list[Difference]:
        old = {each.id: each for each in self.baseline.environments}
        new = {each.id: each for each in self.candidate.environments}
        found = (_difference(old[before], new[after]) for before, after in self.paired)
        return [each for each in found if each.packages]


def compare(baseline: Results, candidate: Results) -> Comparison:
    old, new = Run(baseline), Run(candidate)
    changes, unchanged, partnered = [], [], set()
    paired: dict[tuple[str, str], None] = {}
    for cell in candidate.cells:
        partners = (old.counterpart(cell, pins) for pins in old.at_or_below(pins_of(cell)))
        before = next(filter(None, partners), None)
        if before:
            partnered.add(id(before))
            paired[before.environment, cell.environment] = None
        if change := _transition(before, cell):
            changes.append(change)
        else:
            unchanged.append(cell)
    vanished = list(_vanished(old, new, partnered, bool(candidate.missing_shards)))
    # A file that cannot be collected is told through the tests that it took with it.
    stand_ins = {id(change.cell) for change in vanished}
    changes = [each for each in changes if each.before or id(each.cell) not in stand_ins]
    for change in vanished:
        if change.before and change.after:
            paired[change.before.environment, change.after.environment] = None
    return Comparison(baseline, candidate, changes + vanished, unchanged, paired)


def _transition(before: Cell | None, after: Cell) -> Change | None:
    was = before.status if before else None
    if after.status is Status.NOT_RUN:
        kind = Kind.LOST if was is Status.PASS else Kind.NOT_RUN
        return Change(kind, before, after, ExitCode.COULD_NOT_TELL)
    if before and before.status.is_red:
        refused = (was, after.status) == (Status.MISMATCH, Status.UNSUPPORTED)
        fixed = after.status is Status.PASS or refused
        return Change(Kind.FIXED if fixed else Kind.STILL_FAILING, before, after)
    if after.status.is_red or (was is Status.PASS and after.status is not Status.PASS):
        code = ExitCode.FINE if _is_accepted(after) else ExitCode.PROBLEM_FOUND
        return Change(Kind.REGRESSION, before, after, code)
    if before and was is Status.PASS and (before.evidence, after.evidence) == _WEAKER:
        note = "was measured, and is now only emulated"
        return Change(Kind.LOST, before, after, ExitCode.PROBLEM_FOUND, note)
    return None


def _is_accepted(cell: Cell) -> bool:
    """By the user's own entry. A defect that compat ships is still a reason not to bump."""
    if cell.known is None or cell.known_by:
        return cell.known is not None and cell.known_by == "matrix"
    return all(cell.known != defect.reason for defect in shipped_defects())


def _vanished(old: Run, new: Run, partnered: set[int], shard_missing: bool) -> Iterator[Change]:
    """Cells of the baseline that an environment which follows theirs does not have."""
    successors: dict[Pins, list[Pins]] = {}
    for pins in new.cells:
        if (nearest := next(old.at_or_below(pins), None)) is not None:
            successors.setdefault(nearest, []).append(pins)
    for pins, cases in old.cells.items():
        for cell in (cell for cells in cases.values() for cell in cells):
            if cell.status is not Status.PASS:
                continue
            unpartnered = [None] * (id(cell) not in partnered)
            found = [new.counterpart(cell, each) for each in successors.get(pins, ())]
            yield from _departures(cell, found or unpartnered, shard_missing)


def _departures(cell: Cell, found: Iterable[Cell | None], shard_missing: bool) -> Iterator[Change]:
    for after in {id(each): each for each in found}.values():
        if after is None and shard_missing:
            yield Change(Kind.LOST, cell, cell, ExitCode.COULD_NOT_TELL, "a shard is missing")
        elif after is None:
            note = "passed in the baseline, and is absent from the candidate"
            yield Change(Kind.LOST, cell, cell, ExitCode.PROBLEM_FOUND, note)
        elif (after.case, after.device) != (cell.case, cell.device):
            yield from filter(None, [_transition(cell, after)])


def _cause_key(change: Change) -> object:
    cell = change.failing_cell
    if cell.status is Status.MISMATCH and is_built_in(cell.check) and change.cause == cell.detail:
        cause: object = (cell.family, cell.attention)  # each check words the same fault its own way
    else:
        cause = re.sub(r"0x[0-9a-f]+|(?<![\w.])\d[\d.e+-]*", "0", change.cause)
    return change.kind, change.exit_code, bool(change.note) or cell.status, cause


def _difference(before: Environment, after: Environment) -> Difference:
    old, new = ({**each.pins, **each.packages} for each in (before, after))
    names = old.keys() | new.keys() if before.packages and after.packages else after.pins.keys()
    ordered = sorted(names, key=lambda name: (name not in after.pins, name))
    packages = {name: (old.get(name), new.get(name)) for name in ordered}
    if before.python and after.python:
        packages["python"] = (before.python, after.python)
    return Difference(before, after, {n: v for n, v in packages.items() if v[0] != v[1]})
