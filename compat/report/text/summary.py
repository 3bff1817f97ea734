"""A sweep's results as Markdown, for a job summary or an issue."""

from compat.report.digest import EMULATED, EMULATED_SIGN, LEGEND, Digest
from compat.report.text import outline
from compat.report.text.outline import Entry, Outline, Section, escaped
from compat_harness.checks import is_built_in

FILE_NAME = "summary.md"
_MOST_COLUMNS = 12


def render(digest: Digest) -> str:
    entries = [
        Entry(
            f"{group.mark} {group.subject}, {group.column.label}",
            [check for check in group.checks if not is_built_in(check)][:5],
            [text for text in (group.worst.known, group.worst.detail) if text],
            group.rerun,
        )
        for group in digest.problems
    ]
    answer = Outline(digest.headline, [digest.tally], [Section("Needs attention", entries)])
    return outline.as_markdown(answer) + _grid(digest)


def _grid(digest: Digest) -> str:
    if not digest.grid:
        return ""
    columns = digest.columns[-_MOST_COLUMNS:]
    rows = [["", *(escaped(column.label) for column in columns)], ["---"] * (len(columns) + 1)]
    for label, groups in digest.grid.items():
        rows.append(
            [escaped(label), *(escaped(g.mark) if g else "" for g in groups[-_MOST_COLUMNS:])]
        )
    legend = "; ".join([*map(": ".join, LEGEND.values()), f"{EMULATED_SIGN} {EMULATED}"])
    if len(columns) < len(digest.columns):
        legend = f"The last {len(columns)} of {len(digest.columns)} environments. {legend}"
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"\n{table}\n\n{escaped(legend)}\n"
