"""Writes the answer of `gate` or `bump` in the form that was asked for."""

from pathlib import Path
from typing import Any

from compat.cli.options import GateFormat
from compat.cli.output import answer_outline, as_json
from compat.files import write_whole
from compat.gate.compare import Comparison
from compat.report.formats import github, junit
from compat.report.text import outline, summary
from compat.report.text.outline import Outline


def give(
    answer: Outline,
    document: dict[str, Any],
    comparison: Comparison | None,
    form: GateFormat,
    json_file: Path | None,
) -> None:
    """With `json_file`, the Markdown and JUnit forms are saved beside it."""
    if json_file:
        write_whole(json_file, as_json(document) + "\n")
        write_whole(json_file.with_name(summary.FILE_NAME), outline.as_markdown(answer))
        write_whole(json_file.with_name(junit.FILE_NAME), junit.of_gate(comparison))
    if form is GateFormat.JSON:
        print(as_json(document))
    elif form is GateFormat.MARKDOWN:
        print(outline.as_markdown(answer), end="")
    elif form is GateFormat.JUNIT:
        print(junit.of_gate(comparison), end="")
    else:
        answer_outline(answer)
    if form is GateFormat.GITHUB:
        print(*github.annotations(answer, comparison), sep="\n")
        github.add_to_summary(answer)
