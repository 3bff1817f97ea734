"""The `compat diff` command, which compares one model under two releases."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from compat.cli import options


def diff(
    model: Annotated[str, typer.Argument(help="A folder, a Hub id, or ID@REVISION.")],
    before: Annotated[str, typer.Option("--from", metavar="V", help="The release that you use.")],
    after: Annotated[str, typer.Option("--to", metavar="V", help="The release to move to.")],
    package: Annotated[
        str, typer.Option(metavar="NAME", help="The package whose release changes.")
    ] = "transformers",
    others: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="PKG==V", help="Install this on both sides."),
    ] = None,
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="One prompt a line, or JSON Lines; at most 200."),
    ] = None,
    bisect: Annotated[
        bool, typer.Option("--bisect", help="Find the first release that differs.")
    ] = False,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Run the code that comes with the model.")
    ] = False,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=1, help="For one stage. Default: 1800.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Tell whether a model does the same after an upgrade, and if not, where it differs."""
    from compat.cli.output import answer_json, answer_outline, say
    from compat.diff.command import DiffRequest, run_diff
    from compat.report.formats import diff_json
    from compat.report.text import diff as diff_text

    # A cancelled CI job ends as Ctrl-C does, so that the saved copy of the model is deleted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    request = DiffRequest(
        model, before, after, package, others or (), inputs, bisect, trust_remote_code, timeout
    )
    answer = run_diff(request, say)
    if as_json:
        answer_json(diff_json.of_diff(answer))
    else:
        answer_outline(diff_text.of_diff(answer))
    raise typer.Exit(answer.exit_code)
