"""Words the answer of `compat diff`.

The `saved` stage is kept apart from the rest. It is about files that the newer release writes, and
must not be mistaken for a change in what the model computes after the upgrade.
"""

from collections.abc import Iterator, Sequence

from packaging.version import Version

from compat.diff.command import Diff
from compat.report.text.outline import Entry, Outline, Section
from compat.report.text.wording import counted, listed
from compat_harness.diff.protocol import Stage, StageResult, StageStatus, Workaround


def of_diff(diff: Diff) -> Outline:
    """Return the answer, then each change, and then what was and was not compared."""
    changes = diff.having(StageStatus.CHANGED)
    own = [finding for finding in changes if finding.stage is not Stage.SAVED]
    older, newer = sorted([diff.before, diff.after], key=Version)
    sections = [
        Section("What changed", [_of_change(finding) for finding in own]),
        Section(
            f"What changes if {newer} saves it, and {older} reads that copy",
            [_of_change(finding, "saved ") for finding in diff.misread],
        ),
        Section("Could not be compared", _of_gaps(diff.having(StageStatus.NOT_RUN))),
        Section("Compared", [Entry(line) for line in _coverage(diff, own)]),
    ]
    return Outline(_headline(diff, own, older, newer), list(_of_search(diff)), sections)


def _headline(diff: Diff, own: Sequence[StageResult], older: str, newer: str) -> str:
    move = f"from {diff.package} {diff.before} to {diff.after}"
    if own:
        return f"Changed: {diff.model} differs {move}, first in {own[0].stage.value}."
    gaps = diff.having(StageStatus.NOT_RUN)
    if diff.changed:
        rest = "what could be compared is the same" if gaps else "its own results are the same"
        return (
            f"Changed only when saved: {diff.package} {older} misreads {diff.model} once {newer} "
            f"has saved it. Otherwise {rest} on both."
        )
    if gaps:
        return f"Could not tell whether {diff.model} does the same {move}."
    return f"The same: {diff.model} did not change {move}, on {_inputs(diff)}."


def _inputs(diff: Diff) -> str:
    return f"your {counted(diff.inputs, 'input')}" if diff.inputs else "the built-in inputs"


def _of_search(diff: Diff) -> Iterator[str]:
    boundary = diff.boundary
    if boundary and boundary.untested:
        yield (
            f"It first changed after {boundary.last_good}, and by {boundary.first_bad}. "
            f"These could not be tested: {listed(boundary.untested)}."
        )
    elif boundary:
        stage = boundary.detail.partition(":")[0]
        yield f"It first changed in {boundary.first_bad} ({stage}), after {boundary.last_good}."


def _of_change(finding: StageResult, opening: str = "") -> Entry:
    title = f"{opening}{finding.stage.value}: {finding.detail}"
    # As names, they are not wrapped, and so can be pasted.
    return Entry(title, names=[_of_fix(fix) for fix in finding.fixes])


def _of_fix(fix: Workaround) -> str:
    return f"Fix: pass {fix.code} to {fix.goes_to}" if fix.goes_to else f"Fix: use {fix.code}"


def _of_gaps(gaps: Sequence[StageResult]) -> list[Entry]:
    """Return an entry for each reason, with the stages that it kept from running."""
    by_reason: dict[str, list[StageResult]] = {}
    for gap in gaps:
        by_reason.setdefault(gap.detail, []).append(gap)
    return [Entry(f"{_names(findings)}: {reason}") for reason, findings in by_reason.items()]


def _names(findings: Sequence[StageResult]) -> str:
    return ", ".join(finding.stage.value for finding in findings)


def _coverage(diff: Diff, changes: Sequence[StageResult]) -> Iterator[str]:
    """Yield what was found the same, under which conditions, and what was not looked at."""
    same = diff.having(StageStatus.SAME)
    if same:
        # Each stage gets the old side's input and settings, so it may well differ in real use.
        condition = ", once the changes above are undone" if changes else ""
        yield f"The same{condition}: {_names(same)}."
    if absent := diff.having(StageStatus.NOT_APPLICABLE):
        yield f"Not part of this model: {_names(absent)}."
    for finding in same:
        if finding.left_out:
            inputs = "; ".join(finding.left_out)
            yield f"Left out of {finding.stage.value}, as it fails in {diff.before}: {inputs}."
    shared = [f"{name} {version}" for name, version in diff.shared.items()]
    conditions = " and ".join(filter(None, [", ".join(shared), _inputs(diff)]))
    yield f"Measured on the CPU, with {conditions}."
    versions = diff.also_differs.items()
    if moved := [f"{name} {old} -> {new}" for name, (old, new) in versions if old and new]:
        yield f"These had to differ too: {', '.join(moved)}."
    yield from diff.notes
