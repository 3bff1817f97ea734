"""Judges what became of one cell between two sweeps, and groups such changes by their cause.

A cell is the result of one check on one model in one environment. It is red if it gave wrong
numbers (`mismatch`) or raised (`error`). The baseline is the sweep to keep up with, and the
candidate is the sweep on trial. `transition` is the table of docs/gate.md, as code.
"""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import Enum

from compat.errors import ExitCode
from compat.gate.failures import how_it_changed
from compat.results.model import Cell
from compat_harness.cells import Case, Status
from compat_harness.checks import is_built_in
from compat_harness.known import shipped_defects

# A memory address, or a number that is not part of a name such as `float16`.
_NUMBER = re.compile(r"0x[0-9a-f]+|(?<![\w.])\d[\d.e+-]*")


class Kind(str, Enum):
    """A change is of one of these kinds. Each value is the name of a list in the gate's JSON."""

    REGRESSION = "regressions"
    LOST = "lost"  # it passed, and the candidate no longer shows that it does
    NOT_RUN = "not_run"
    FIXED = "fixed"
    STILL_FAILING = "still_failing"


@dataclass(frozen=True)
class Change:
    """A change is one cell that the gate has something to say about."""

    kind: Kind
    before: Cell | None  # None if the baseline has no such cell
    after: Cell | None  # None if the candidate has no such cell
    exit_code: ExitCode = ExitCode.FINE  # what this change alone would make the gate exit with
    note: str = ""  # the cause, where neither cell's own text gives it
    new_way: str = ""  # for a cell that is red on both sides, how its failure changed

    @property
    def blocks(self) -> bool:
        """Say whether this change fails the gate."""
        return self.exit_code is ExitCode.PROBLEM_FOUND

    @property
    def leaves_doubt(self) -> bool:
        """Say whether this change keeps the gate from telling."""
        return self.exit_code is ExitCode.COULD_NOT_TELL

    @property
    def cell(self) -> Cell:
        """Return the candidate's cell, or the baseline's if the candidate has none."""
        cell = self.after or self.before
        assert cell, "a change has at least one side"
        return cell

    @property
    def case(self) -> Case:
        """Return the case that changed.

        The baseline names it best: the candidate's cell may be that of a whole file of tests.
        """
        return (self.before or self.cell).case

    @property
    def failing_cell(self) -> Cell:
        """Return the side that shows the fault, which for a fix is the baseline's."""
        return self.before if self.before and self.kind is Kind.FIXED else self.cell

    @property
    def cause(self) -> str:
        """Return the best words that there are for why the cell changed."""
        return self.note or self.failing_cell.known or self.failing_cell.detail


@dataclass(frozen=True)
class Finding:
    """A finding is all the changes that have one kind, one exit code and one cause."""

    changes: list[Change]

    @property
    def first(self) -> Change:
        """Return the change that speaks for the rest."""
        return self.changes[0]


def transition(before: Cell | None, after: Cell) -> Change | None:
    """Judge a candidate's cell against its partner in the baseline. None means no change."""
    passed_before = before is not None and before.status is Status.PASS
    passes_now = after.status is Status.PASS
    if after.status is Status.NOT_RUN:
        kind = Kind.LOST if passed_before else Kind.NOT_RUN
        return Change(kind, before, after, ExitCode.COULD_NOT_TELL)
    if before and before.status.is_red:
        new_way = how_it_changed(before, after) if after.status.is_red else ""
        if new_way:
            return _regression(before, after, new_way)
        kind = Kind.FIXED if _is_fixed(before, after) else Kind.STILL_FAILING
        return Change(kind, before, after)
    if after.status.is_red or (passed_before and not passes_now):
        return _regression(before, after)
    if before and passed_before and _has_weaker_evidence(before, after):
        note = "was measured, and is now only emulated"
        return Change(Kind.LOST, before, after, ExitCode.PROBLEM_FOUND, note)
    return None


def absence(before: Cell, *, is_shard_missing: bool) -> Change:
    """Judge a cell that passed in the baseline, and that the candidate does not have."""
    if is_shard_missing:  # the cell may be in that part of the candidate's sweep
        return Change(Kind.LOST, before, None, ExitCode.COULD_NOT_TELL, "a shard is missing")
    note = "passed in the baseline, and is absent from the candidate"
    return Change(Kind.LOST, before, None, ExitCode.PROBLEM_FOUND, note)


def _regression(before: Cell | None, after: Cell, new_way: str = "") -> Change:
    exit_code = ExitCode.FINE if _is_accepted_by_user(after) else ExitCode.PROBLEM_FOUND
    return Change(Kind.REGRESSION, before, after, exit_code, new_way=new_way)


def _is_fixed(red: Cell, after: Cell) -> bool:
    """Say whether a red cell now passes, or now refuses to run where it gave wrong numbers."""
    now_refuses = red.status is Status.MISMATCH and after.status is Status.UNSUPPORTED
    return after.status is Status.PASS or now_refuses


def _has_weaker_evidence(before: Cell, after: Cell) -> bool:
    return before.evidence == "measured" and after.evidence == "emulated"


def _is_accepted_by_user(cell: Cell) -> bool:
    """Say whether a `[[known]]` entry of the user's own matrix covers the cell.

    A defect from the list that compat ships is no excuse: it is a reason not to bump.
    """
    if cell.known is None:
        return False
    if cell.known_by:
        return cell.known_by == "matrix"
    # Older results do not say whose entry it was, so its words have to tell.
    return all(cell.known != defect.reason for defect in shipped_defects())


def group_by_cause(changes: Iterable[Change]) -> dict[Kind, list[Finding]]:
    """Return the findings of every kind: first those that affect the exit code, largest first."""
    groups: dict[Hashable, list[Change]] = {}
    for change in changes:
        groups.setdefault(_grouping_key(change), []).append(change)
    findings: dict[Kind, list[Finding]] = {kind: [] for kind in Kind}
    for group in sorted(groups.values(), key=_urgency):
        findings[group[0].kind].append(Finding(group))
    return findings


def _urgency(group: list[Change]) -> tuple[bool, int]:
    is_harmless = group[0].exit_code is ExitCode.FINE
    return is_harmless, -len(group)


def _grouping_key(change: Change) -> Hashable:
    """Return a value that is equal for changes that belong in one finding."""
    cell = change.failing_cell
    is_wrong_numbers = cell.status is Status.MISMATCH and is_built_in(cell.check)
    cause: Hashable
    if is_wrong_numbers and change.cause == cell.detail:
        # Each check words the same fault in its own way, so the words cannot group them.
        cause = (cell.family, cell.attention)
    else:
        # One exception quotes other sizes and addresses in each cell.
        cause = _NUMBER.sub("0", change.cause)
    status = None if change.note else cell.status
    return change.kind, change.exit_code, status, cause, _NUMBER.sub("0", change.new_way)
