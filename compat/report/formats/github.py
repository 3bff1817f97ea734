"""GitHub Actions' annotations and job summary."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from compat.errors import ExitCode
from compat.gate.compare import Comparison, Kind
from compat.report.text import changes, outline
from compat.report.text.outline import Outline
from compat.report.text.wording import printable

_MOST = 9  # GitHub shows ten of each level for a step, and the headline is one
_IN_MESSAGES, _IN_PROPERTIES = "%\r\n", "%\r\n:,"


def annotations(answer: Outline, comparison: Comparison | None) -> Iterator[str]:
    failed = comparison is not None and comparison.exit_code is not ExitCode.FINE
    yield _command("error" if failed else "notice", answer.headline, title="compat")
    if comparison is None or not comparison.paired:
        return
    kinds = (Kind.REGRESSION, Kind.LOST, Kind.NOT_RUN)
    for finding in [each for kind in kinds for each in comparison.findings[kind]][:_MOST]:
        first, entry = finding.first, changes.entry_for(finding, comparison)
        level = "error" if first.exit_code is ExitCode.PROBLEM_FOUND else "warning"
        text = "\n".join(filter(None, [entry.title, *entry.names, *entry.lines, entry.command]))
        file = first.cell.check.partition("::")[0]
        where = {"file": file} if file.endswith(".py") and os.path.isfile(file) else {}
        yield _command(level, text, title=changes.HEADINGS[first.kind], **where)


def add_to_summary(answer: Outline) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(outline.as_markdown(answer))


def _command(level: str, message: str, **properties: str) -> str:
    settings = ",".join(f"{k}={_escaped(value, _IN_PROPERTIES)}" for k, value in properties.items())
    return f"::{level} {settings}::{_escaped(message, _IN_MESSAGES)}"


def _escaped(text: str, special: str) -> str:
    return "".join(quote(each, safe="") if each in special else each for each in printable(text))
