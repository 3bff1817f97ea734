"""Renders a sweep's results as Markdown, for a CI job's summary or an issue."""

from compat.report.digest import CellGroup, Digest
from compat.report.legend import EMULATED_LEGEND, LEGEND
from compat.report.text.outline import Entry, Outline, Section, as_markdown, escaped
from compat_harness.checks import is_built_in

FILE_NAME = "summary.md"
_MOST_COLUMNS = 12  # a wider table cannot be read on GitHub
_MOST_TESTS = 5


def render(digest: Digest) -> str:
    """Return the whole summary."""
    problems = Section("Needs attention", [_entry_for(group) for group in digest.problems])
    notes = [note for note in (digest.tally, digest.missing_checkpoints) if note]
    text = as_markdown(Outline(digest.headline, notes, [problems]))
    if digest.grid:
        text += f"\n{_table(digest)}\n\n{escaped(_legend(digest))}\n"
    if digest.left_out:
        text += f"\n{escaped(digest.left_out)}\n"
    return text


def _entry_for(problem: CellGroup) -> Entry:
    """Return what failed and where, why, and the command that repeats it."""
    project_tests = [check for check in problem.checks if not is_built_in(check)]
    return Entry(
        title=f"{problem.mark} {problem.subject}, {problem.column.label}",
        names=project_tests[:_MOST_TESTS],
        lines=[text for text in (problem.worst.known, problem.worst.detail) if text],
        command=problem.rerun,
    )


def _table(digest: Digest) -> str:
    """Return the grid, for only the last environments if there are too many."""
    headings = ["", *(escaped(column.label) for column in digest.columns[-_MOST_COLUMNS:])]
    rows = [headings, ["---" for _ in headings]]
    for label, groups in digest.grid.items():
        marks = [escaped(group.mark) if group else "" for group in groups[-_MOST_COLUMNS:]]
        rows.append([escaped(label), *marks])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _legend(digest: Digest) -> str:
    legend = "; ".join([*map(str, LEGEND.values()), EMULATED_LEGEND])
    if len(digest.columns) > _MOST_COLUMNS:
        return f"The last {_MOST_COLUMNS} of {len(digest.columns)} environments. {legend}"
    return legend
