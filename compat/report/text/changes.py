"""The gate's and the bump's answers, as outlines."""

import shlex
from collections.abc import Iterator

from compat.errors import ExitCode
from compat.gate.bump import Bump
from compat.gate.compare import Comparison, Difference, Finding, Kind
from compat.gate.search import Boundary, Mark
from compat.gate.trials import name_of
from compat.report.digest import Column, Group
from compat.report.text.outline import Entry, Outline, Section
from compat.report.text.wording import counted, listed
from compat.results.model import Cell
from compat_harness.checks import is_built_in

HEADINGS = {
    Kind.REGRESSION: "Regressions",
    Kind.LOST: "Lost",
    Kind.NOT_RUN: "Not run",
    Kind.FIXED: "Fixed",
    Kind.STILL_FAILING: "Still failing (not the bump's fault)",
}
NOTHING_NEW = "Nothing to bump: no pin has a newer release to try."
_MOST_NAMES = 5


def headline(comparison: Comparison) -> str:
    if not comparison.paired:
        return "Could not tell: no cell of the candidate has a partner in the baseline."
    if blocking := comparison.blocking:
        lost = sum(change.kind is Kind.LOST for change in blocking)
        counts = {"regressed": len(blocking) - lost, "lost": lost}
        parts = (f"{counted(count, 'cell')} {what}" for what, count in counts.items() if count)
        return f"The gate fails: {', '.join(parts)}."
    if missing := comparison.candidate.missing_shards:
        return f"Could not tell: the candidate lacks shard {listed(missing)}."
    if comparison.exit_code is ExitCode.COULD_NOT_TELL:
        unrun = sum(bool(change.exit_code) for change in comparison.changes)
        return f"Could not tell: {counted(unrun, 'cell') if unrun else 'every cell'} did not run."
    return f"The gate passes, on {counted(len(comparison.candidate.cells), 'cell')}."


def of_gate(comparison: Comparison) -> Outline:
    notes = []
    if missing := comparison.baseline.missing_shards:
        notes.append(f"The baseline lacks shard {listed(missing)}.")
    if not comparison.paired:
        notes.append(
            "Cells pair on one device, and on the same or newer versions. Is BASELINE first?"
        )
        return Outline(headline(comparison), notes)
    sections = [
        Section(HEADINGS[kind], [entry_for(each, comparison) for each in findings])
        for kind, findings in comparison.findings.items()
    ]
    sections.append(Section("Packages that differ", list(map(_packages, comparison.differences))))
    return Outline(headline(comparison), notes, sections)


def entry_for(finding: Finding, comparison: Comparison) -> Entry:
    first, cells = finding.first, [change.failing_cell for change in finding.changes]
    results = comparison.candidate if first.after else comparison.baseline
    environment = next(each for each in results.environments if each.id == first.cell.environment)
    here = [c.cell for c in finding.changes if c.cell.environment == environment.id]
    subject = Group(Column(environment, {}), cells).subject
    was = first.before.status if first.before else "new"
    now = first.after.status if first.after else "absent"
    places = dict.fromkeys(_place(change.cell, change.before) for change in finding.changes)
    where = listed(list(places), 3, "; ")
    title = f"{was} -> {now}: {subject}, {where} ({counted(len(cells), 'cell')})"
    checks = list(dict.fromkeys((c.before or c.cell).check for c in finding.changes))
    tests = [check for check in checks if not is_built_in(check)]
    if len(tests) > _MOST_NAMES:
        tests[_MOST_NAMES:] = [f"and {len(tests) - _MOST_NAMES} more tests"]
    built_in = ", ".join(check for check in checks if is_built_in(check))
    lines = [f"{built_in}: {first.cause}" if built_in else first.cause]
    if first.cause == first.failing_cell.known and first.kind is Kind.REGRESSION:
        accepted = "a known upstream defect" if first.exit_code else "accepted by a [[known]] entry"
        lines.append(f"{first.failing_cell.detail} ({accepted})")
    rerun = Group(Column(environment, {}), here).rerun if first.exit_code and first.after else ""
    return Entry(title, tests, lines, rerun)


def _place(cell: Cell, before: Cell | None) -> str:
    moved = [name for name, pin in cell.pins.items() if before and before.pins.get(name) != pin]
    names = moved or [name for name in cell.pins if name == "transformers"] or list(cell.pins)
    device = [] if cell.device == "cpu" else [f"on {cell.device}"]
    return ", ".join([*(f"{name} {cell.pins[name]}" for name in names), *device])


def _packages(difference: Difference) -> Entry:
    changes = {
        name: f"{name} {old or '(absent)'} -> {new or '(absent)'}"
        for name, (old, new) in difference.packages.items()
    }
    axes = [changes.pop(name) for name in difference.after.pins if name in changes]
    same = ", ".join(map(" ".join, difference.after.pins.items()))
    return Entry(", ".join(axes) or f"Beside {same}", list(changes.values()))


def of_bump(bump: Bump, matrix: str, *, written: bool) -> Outline:
    if bump.comparison is None:
        return Outline(NOTHING_NEW)
    gate, moves = of_gate(bump.comparison), ", ".join(map(str, bump.moves))
    if bump.exit_code is ExitCode.FINE:
        title = f"Safe to bump: {moves}."
        notes = [gate.headline, f"{matrix} is updated." if written else f"{matrix} is unchanged."]
    else:
        blame = (f"{each.package} {each.first_bad}" for each in bump.blamed)
        title = f"Do not bump: it breaks from {' and from '.join(blame)}."
        title = title if bump.blamed else gate.headline
        notes = [f"Tried {moves}.", *[gate.headline] * bool(bump.blamed), f"{matrix} is unchanged."]
    safe = []
    if bump.blamed:
        pins = [word for move in bump.safe for word in ("--to", f"{move.package}=={move.new}")]
        command = shlex.join(["compat", "bump", matrix, *pins, "--write"]) if pins else ""
        safe = [Entry(", ".join(map(str, bump.safe)) or "The current pins", command=command)]
    flaky = [Entry(name_of(cell.case), lines=[cell.detail]) for cell in bump.flaky]
    return Outline(
        title,
        notes,
        [
            Section("To blame", list(map(_blame, bump.blamed))),
            Section("The newest safe set", safe),
            Section("Flaky (failed once, then passed)", flaky),
            *gate.sections,
        ],
    )


def _blame(boundary: Boundary) -> Entry:
    return Entry(_verdict(boundary), lines=[boundary.detail])


def of_bisection(boundary: Boundary, yanked: list[str]) -> Outline:
    notes = [boundary.detail, *_skips(boundary)]
    if yanked:
        notes.append(f"Yanked, and so not tried: {listed(yanked)}.")
    notes.append(f"Environments tried: {len(boundary.steps)}.")
    return Outline(_verdict(boundary), notes)


def _verdict(boundary: Boundary) -> str:
    good = f"the last good one is {boundary.last_good}"
    if boundary.untested:
        suspects = f"{listed(boundary.untested, 6)} or {boundary.first_bad}"
        return f"The first bad release of {boundary.package} is one of {suspects}; {good}."
    return f"{boundary.package} {boundary.first_bad} is the first bad release; {good}."


def _skips(boundary: Boundary) -> Iterator[str]:
    for step in boundary.steps:
        if step.mark is Mark.SKIPPED and step.version in boundary.untested:
            yield f"{step.version} could not be tested: {step.detail}"
