"""`compat explain`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from compat.cli import options


def explain(
    file: Annotated[
        str, typer.Argument(metavar="[FILE|-]", help="A log or a bug report. Default: a pipe.")
    ] = "-",
    as_json: options.AsJson = False,
) -> None:
    """Name the cause of a crash, the package to move, and the fix."""
    from compat.cli import output
    from compat.errors import InputError
    from compat.explain import ranking as causes
    from compat.explain.timeline import Libraries
    from compat.files import read_output
    from compat.report.text import explanation

    if file == "-" and sys.stdin.isatty():
        output.say("Paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter).")
    text = read_output(Path(file), causes.LIMIT_MB)
    if not text or text.isspace():
        hint = "standard input is empty; errors go to stderr, so pipe with 2>&1"
        raise InputError(hint if file == "-" else f"{file}: is empty")
    found = causes.explain(text, Libraries(output.say))
    if as_json:
        output.answer_json(explanation.as_json(found))
    else:
        output.answer_outline(explanation.as_outline(found))
    raise typer.Exit(found.exit_code)
