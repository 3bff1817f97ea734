"""The summary that `compat run` prints. Text from tests is never read as markup."""

import textwrap
from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from compat.report.digest import EMULATED, EMULATED_SIGN, LEGEND, Digest, Group
from compat.report.text.wording import plain
from compat_harness.checks import is_built_in

_MOST_PROBLEMS = 30
_STYLES = {
    "error": "bold red",
    "mismatch": "bold red",
    "not-run": "bold magenta",
    "known": "yellow",
    "unresolvable": "magenta",
    "pass": "green",
    "unsupported": "dim",
}


def show(digest: Digest, console: Console) -> None:
    console.print(plain(digest.headline, "bold"))
    problems = digest.problems
    for group in problems[:_MOST_PROBLEMS]:
        _show_problem(group, console)
    if len(problems) > _MOST_PROBLEMS:
        console.print(f"\n{len(problems) - _MOST_PROBLEMS} more groups are in the report.")
    for reason in digest.results.stale:
        console.print(plain(f"\nStale known entry, whose cells all pass: {reason}"))
    for note in digest.contradictions:
        console.print(plain(f"\nA measurement contradicts a prediction: {note}", "bold"))
    for note in digest.overridden[:_MOST_PROBLEMS]:
        console.print(plain(f"\nOverridden by the matrix: {note}"))
    grid = digest.grid
    for table in _tables(digest, grid, console.width):
        console.print()
        console.print(table)
    states = {group.state for row in grid.values() for group in row if group}
    legend = (f"{mark}: {meaning}" for state, (mark, meaning) in LEGEND.items() if state in states)
    console.print(plain(f"\n{'; '.join(legend)}", "dim"))
    if any(group.is_emulated for row in grid.values() for group in row if group):
        console.print(plain(f"{EMULATED_SIGN} {EMULATED}", "dim"))
    console.print(plain(digest.tally))
    if gpus := dict.fromkeys(each.gpu for each in digest.results.predictions):
        console.print(plain(f"Predictions for {', '.join(gpus)} are in the report."))


def _show_problem(group: Group, console: Console) -> None:
    cell = group.worst
    title = plain(f" {group.subject}, {group.column.label}")
    console.print(Text.assemble("\n", (group.mark, _STYLES[group.state]), title))
    others = [check for check in group.checks if check != cell.check]
    others = others if len(others) < 9 else [f"{len(others)} more"]
    if not is_built_in(cell.check) and cell.status.ran:  # a project's test: its id is never wrapped
        console.print(plain(f"  {cell.check}"), soft_wrap=True)
    detail = (
        f"{cell.check}: " * (is_built_in(cell.check))
        + cell.detail
        + (f" (also {', '.join(others)})" if others else "")
    )
    cause = cell.diagnosis.cause if cell.diagnosis else None
    for line in filter(None, [cell.known, detail if cell.status.ran else cell.detail, cause]):
        wrapped = textwrap.fill(line, console.width, initial_indent="  ", subsequent_indent="  ")
        console.print(plain(wrapped), soft_wrap=True)
    # Left to the terminal to wrap, so that it can be pasted.
    console.print(plain(f"  $ {group.rerun}", "dim"), soft_wrap=True)


def _tables(digest: Digest, grid: dict[str, list[Group | None]], width: int) -> Iterator[Table]:
    """As many tables as it takes to fit the environments in the width."""
    if not grid:
        return
    heading = "\n".join(digest.columns[0].parts)
    label_width = min(max(map(len, [*grid, *digest.columns[0].parts])), width // 2)
    column_width = max(8, *(len(v) for column in digest.columns for v in column.parts.values()))
    fits = max((width - label_width) // (column_width + 2), 1)
    for first in range(0, len(digest.columns), fits):
        table = Table(box=None, pad_edge=False)
        table.add_column(plain(heading), max_width=label_width, overflow="fold")
        for column in digest.columns[first : first + fits]:
            table.add_column(plain("\n".join(column.parts.values())), no_wrap=True)
        for label, row in grid.items():
            groups = row[first : first + fits]
            marks = (Text(g.mark, _STYLES[g.state]) if g else None for g in groups)
            table.add_row(plain(label), *marks)
        yield table
