"""Prints the summary that ends `compat run`: the answer, each problem, and then the grid.

Text that came from tests goes through `plain`, so that rich never reads it as markup.
"""

import textwrap
from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from compat.report.digest import CellGroup, Digest
from compat.report.legend import EMULATED_LEGEND, LEGEND, State
from compat.report.text.wording import distinct, plain
from compat_harness.cells import Status
from compat_harness.checks import is_built_in

_LONGEST_NOTE = 240  # characters
_MOST_PROBLEMS = 30
_MOST_OTHER_CHECKS = 8
_NARROWEST_COLUMN = 8  # the longest mark is "conflict"
_COLUMN_GAP = 2
_STYLES = {
    State.ERROR: "bold red",
    State.MISMATCH: "bold red",
    State.NOT_RUN: "bold magenta",
    State.KNOWN: "yellow",
    State.UNRESOLVABLE: "magenta",
    State.PASS: "green",
    State.UNSUPPORTED: "dim",
}


def show(digest: Digest, console: Console) -> None:
    """Print the whole summary."""
    console.print(plain(digest.headline, "bold"))
    _show_problems(digest.problems, console)
    _show_notes(digest, console)
    for table in _tables(digest, console.width):
        console.print()
        console.print(table)
    if digest.grid:
        _show_legend(digest, console)
    if digest.left_out:
        console.print(plain(f"\n{digest.left_out}"))
    console.print(plain(digest.tally))
    gpus = distinct(prediction.gpu for prediction in digest.results.predictions)
    if gpus:
        console.print(plain(f"Predictions for {', '.join(gpus)} are in the report."))


def _show_problems(problems: list[CellGroup], console: Console) -> None:
    for problem in problems[:_MOST_PROBLEMS]:
        _show_problem(problem, console)
    if len(problems) > _MOST_PROBLEMS:
        console.print(f"\n{len(problems) - _MOST_PROBLEMS} more groups are in the report.")


def _show_problem(problem: CellGroup, console: Console) -> None:
    """Print what failed and where, why, and the command that repeats it.

    `soft_wrap` leaves wrapping to the terminal, so that a test id or a command can be pasted.
    """
    cell = problem.worst
    title = plain(f" {problem.subject}, {problem.column.label}")
    console.print(Text.assemble("\n", (problem.mark, _STYLES[problem.state]), title))
    if cell.status.ran and not is_built_in(cell.check):  # the id of one of the project's tests
        console.print(plain(f"  {cell.check}"), soft_wrap=True)
    diagnosed_cause = cell.diagnosis.cause if cell.diagnosis else None
    for line in filter(None, [cell.known, _what_happened(problem), diagnosed_cause]):
        wrapped = textwrap.fill(line, console.width, initial_indent="  ", subsequent_indent="  ")
        console.print(plain(wrapped), soft_wrap=True)
    console.print(plain(f"  $ {problem.rerun}", "dim"), soft_wrap=True)


def _what_happened(problem: CellGroup) -> str:
    """Return the worst check's message, and name the other checks that failed with it."""
    cell = problem.worst
    if not cell.status.ran:  # the trouble came before any check, so naming them tells nothing
        return cell.detail
    text = f"{cell.check}: {cell.detail}" if is_built_in(cell.check) else cell.detail
    others = [check for check in problem.checks if check != cell.check]
    if len(others) > _MOST_OTHER_CHECKS:
        return f"{text} (also {len(others)} more)"
    return f"{text} (also {', '.join(others)})" if others else text


def _show_notes(digest: Digest, console: Console) -> None:
    """Print what the user should know though it fails nothing."""
    if digest.missing_checkpoints:
        console.print(plain(f"\n{digest.missing_checkpoints}"))
    passed = (cell for cell in digest.results.cells if cell.status is Status.PASS)
    for reason in distinct(str(cell.known) for cell in passed if cell.known_by == "compat"):
        console.print(plain(f"\nOutputs that no check can fault have a known defect: {reason}"))
    for reason in digest.results.stale:  # each is a failure that the user expects, and is gone
        console.print(plain(f"\nStale known entry, whose cells all pass: {reason}"))
    for note in digest.contradictions:
        console.print(plain(f"\nA measurement contradicts a prediction: {note}", "bold"))
    for note in digest.overridden[:_MOST_PROBLEMS]:
        console.print(plain(f"\nOverridden by the matrix: {note}"))
    for note in digest.forced[:_MOST_PROBLEMS]:
        start = textwrap.shorten(note, _LONGEST_NOTE, placeholder=" ... (the report has them all)")
        console.print(plain(f"\nForced away from the lock, in {start}"))


def _show_legend(digest: Digest, console: Console) -> None:
    """Explain the marks that the grid uses, and no others."""
    groups = [group for row in digest.grid.values() for group in row if group]
    states = {group.state for group in groups}
    entries = [str(entry) for state, entry in LEGEND.items() if state in states]
    console.print(plain(f"\n{'; '.join(entries)}", "dim"))
    if any(group.is_emulated for group in groups):
        console.print(plain(EMULATED_LEGEND, "dim"))


def _tables(digest: Digest, width: int) -> Iterator[Table]:
    """Yield the grid as however many tables it takes to fit the environments in the width."""
    if not digest.grid:
        return
    labels = [*digest.grid, *digest.columns[0].parts]
    label_width = min(max(map(len, labels)), width // 2)
    headings = [value for column in digest.columns for value in column.parts.values()]
    column_width = max(_NARROWEST_COLUMN, *map(len, headings)) + _COLUMN_GAP
    per_table = max((width - label_width) // column_width, 1)
    for start in range(0, len(digest.columns), per_table):
        yield _table(digest, slice(start, start + per_table), label_width)


def _table(digest: Digest, columns: slice, label_width: int) -> Table:
    """Return some columns of the grid. Its heading has a line for each package that varies."""
    table = Table(box=None, pad_edge=False)
    package_names = "\n".join(digest.columns[0].parts)
    table.add_column(plain(package_names), max_width=label_width, overflow="fold")
    for column in digest.columns[columns]:
        table.add_column(plain("\n".join(column.parts.values())), no_wrap=True)
    for label, row in digest.grid.items():
        marks = [
            Text(group.mark, _STYLES[group.state]) if group else None for group in row[columns]
        ]
        table.add_row(plain(label), *marks)
    return table
