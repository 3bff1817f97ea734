"""`compat explain`: reads a log from a file or a pipe, and prints the cause of its crash."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from compat.cli import options

_STANDARD_INPUT = "-"


def explain(
    file: Annotated[
        str, typer.Argument(metavar="[FILE|-]", help="A log or a bug report. Default: a pipe.")
    ] = _STANDARD_INPUT,
    as_json: options.AsJson = False,
) -> None:
    """Name the cause of a crash, the package to move, and the fix."""
    # Imports wait until a command runs, so that `compat --help` and other commands start fast.
    from compat.cli import output
    from compat.explain import ranking
    from compat.explain.timeline import Libraries
    from compat.report.text.explanation import explanation_json, explanation_outline
    from compat_harness.privacy import Filter, filtered

    explanation = ranking.explain(_read_log(file), Libraries(progress=output.say))
    hide = Filter().text  # the answer quotes the log, and is often pasted into an issue
    if as_json:
        output.answer_json(filtered(explanation_json(explanation), hide))
    else:
        output.answer_outline(filtered(explanation_outline(explanation), hide))
    raise typer.Exit(explanation.exit_code)


def _read_log(file: str) -> str:
    """Return the text of a file or of standard input. An empty log is an input error."""
    from compat.cli import output
    from compat.errors import InputError
    from compat.explain.ranking import LARGEST_LOG_MB
    from compat.files import read_output

    if file == _STANDARD_INPUT and sys.stdin.isatty():
        output.say("Paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter).")
    text = read_output(Path(file), LARGEST_LOG_MB)
    if text and not text.isspace():
        return text
    if file == _STANDARD_INPUT:
        raise InputError("standard input is empty; errors go to stderr, so pipe with 2>&1")
    raise InputError(f"{file}: is empty")
