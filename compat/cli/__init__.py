"""The command line. A command's module imports its machinery only when it runs."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from compat import __version__
from compat.cli import (
    bisect,
    bump,
    cache,
    doctor,
    explain,
    freeze,
    gate,
    init,
    plan,
    report,
    run,
    scan,
)
from compat.errors import CompatError, ExitCode

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_COMMANDS = (
    doctor.doctor,
    explain.explain,
    scan.scan,
    run.run,
    plan.plan,
    init.init,
    report.report,
    gate.gate,
    bump.bump,
    bisect.bisect,
    cache.cache,
    freeze.freeze,
)
for command in _COMMANDS:
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"compat {__version__}")
        raise typer.Exit


@app.callback()
def _compat(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find which torch, transformers and accelerate releases give right answers.

    Exit codes: 0 fine, 1 a problem was found, 2 bad input, 3 could not tell.
    """


def main() -> None:
    # Most commands are short and mostly imports, which the collector would walk again and again.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="compat")
    except (CompatError, OSError) as error:
        from compat.cli.output import say

        say(str(error), "red")
        sys.exit(error.exit_code if isinstance(error, CompatError) else ExitCode.COULD_NOT_TELL)
