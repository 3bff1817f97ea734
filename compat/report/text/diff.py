"""Words the answer of `compat diff`.

The `saved` stage is kept apart from the rest. It is about files that the newer release writes, and
must not be mistaken for a change in what the model computes after the upgrade.
"""

from collections.abc import Iterator, Sequence

from packaging.version import Version

from compat.gate.diff.command import Diff
from compat.report.text.outline import Entry, Outline, Section
from compat.report.text.wording import counted, listed
from compat_harness.diffing.protocol import Finding, Stage, Verdict


def of_diff(diff: Diff) -> Outline:
    """Return the answer, then each change, and then what was and was not compared."""
    changes = diff.having(Verdict.CHANGED)
    own = [finding for finding in changes if finding.stage is not Stage.SAVED]
    saved = [finding for finding in changes if finding.stage is Stage.SAVED]
    older, newer = sorted([diff.before, diff.after], key=Version)
    sections = [
        Section("What changed", [_of_change(finding) for finding in own]),
        Section(
            f"Only if {older} is to read what {newer} saves",
            [_of_change(finding, f"the copy is not the same model to {older}. ") for finding in saved],
        ),
        Section("Could not be compared", _of_gaps(diff.having(Verdict.NOT_RUN))),
        Section("Compared", [Entry(line) for line in _coverage(diff)]),
    ]
    return Outline(_headline(diff, own, older, newer), list(_of_search(diff)), sections)


def _headline(diff: Diff, own: Sequence[Finding], older: str, newer: str) -> str:
    move = f"from {diff.package} {diff.before} to {diff.after}"
    if own:
        return f"Changed: {diff.model} differs {move}, first in {own[0].stage.value}."
    gaps = diff.having(Verdict.NOT_RUN)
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


def _of_change(finding: Finding, opening: str = "") -> Entry:
    title = f"{finding.stage.value}: {opening}{finding.detail}"
    if not finding.fix:
        return Entry(title)
    if finding.fix_goes_to:
        return Entry(title, lines=[f"Fix: pass {finding.fix} to {finding.fix_goes_to}"])
    return Entry(title, lines=[f"Fix: use {finding.fix}"])


def _of_gaps(gaps: Sequence[Finding]) -> list[Entry]:
    """Return an entry for each reason, with the stages that it kept from running."""
    by_reason: dict[str, list[Finding]] = {}
    for gap in gaps:
        by_reason.setdefault(gap.detail, []).append(gap)
    return [Entry(f"{_names(findings)}: {reason}") for reason, findings in by_reason.items()]


def _names(findings: Sequence[Finding]) -> str:
    return ", ".join(finding.stage.value for finding in findings)


def _coverage(diff: Diff) -> Iterator[str]:
    if same := diff.having(Verdict.SAME):
        changed = [finding.stage for finding in diff.having(Verdict.CHANGED)]
        condition = ", given the old defaults" if Stage.DEFAULTS in changed else ""
        yield f"The same{condition}: {_names(same)}."
    if absent := diff.having(Verdict.NOT_APPLICABLE):
        yield f"Not part of this model: {_names(absent)}."
    shared = [f"{name} {version}" for name, version in diff.shared.items()]
    yield f"Measured on the CPU, with {' and '.join([*shared, _inputs(diff)])}."
    moved, one_sided = [], []
    for name, (old, new) in diff.also_differs.items():
        if old and new:
            moved.append(f"{name} {old} -> {new}")
        else:
            one_sided.append(name)
    if moved:
        yield f"These had to differ too: {', '.join(moved)}."
    if one_sided:
        yield f"Only one side has {listed(one_sided, most=4)}."
    yield from diff.notes
