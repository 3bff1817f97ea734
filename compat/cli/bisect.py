"""The `compat bisect` command, which finds a package's first bad release."""

from pathlib import Path
from typing import Annotated

import typer

from compat.cli import options
from compat.errors import InputError


def bisect(
    package: Annotated[str, typer.Argument(help="The package whose releases to search.")],
    good: Annotated[str, typer.Option(metavar="V", help="A release that works.")],
    bad: Annotated[str, typer.Option(metavar="V", help="A later release that does not.")],
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND]", help="Exit 0 is good, 125 skips, the rest are bad."),
    ] = None,
    matrix: Annotated[
        str | None, typer.Option(metavar="M", help="Gives the cells and the other packages.")
    ] = None,
    families: options.Families = None,
    attention: options.Paths = None,
    dtypes: options.Dtypes = None,
    checks: options.Checks = None,
    tests: options.Tests = None,
    pins: options.Pins = None,
    out: options.Out = Path("compat-results/bisect"),
    as_json: options.AsJson = False,
) -> None:
    """Find the first bad release of a package, for some cells or for a command."""
    from compat.bisect import BisectRequest, run_bisect
    from compat.cli import sweeping
    from compat.cli.output import answer_json, answer_outline, say
    from compat.matrix.loading import load
    from compat.report.formats import changes_json
    from compat.report.text import bumps

    if command and (families or attention or dtypes or checks or tests):
        raise InputError("give either a command or options that select cells")
    # Results list a project's test as a check, under its node id, so `--check` takes that too.
    node_ids = [check for check in checks or () if ".py" in check]
    tests = [*(tests or ()), *node_ids]
    overrides = options.overrides(
        # The search replaces this version. It is here to have the package's name validated.
        [*(pins or ()), f"{package}==latest"],
        families=families,
        attention=attention,
        dtypes=dtypes,
        checks=[check for check in checks or () if check not in node_ids] or None,
    )
    logs = out / "logs"
    request = BisectRequest(package, good, bad, logs, command or (), tests)
    outcome = run_bisect(load(matrix, overrides), request, sweeping.trial_sweep(logs, None), say)

    if as_json:
        answer_json(changes_json.of_boundary(outcome.boundary))
    else:
        answer_outline(bumps.of_bisect(outcome))
    raise typer.Exit(outcome.exit_code)
