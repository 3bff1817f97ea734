"""`compat bisect`."""

from pathlib import Path
from typing import Annotated

import typer

from compat.cli import options
from compat.errors import ExitCode, InputError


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
    from packaging.utils import canonicalize_name
    from packaging.version import Version

    from compat.cli import sweeping
    from compat.cli.output import answer_json, answer_outline, say
    from compat.gate import command as by_command
    from compat.gate.bisect import Bisection, versions_from
    from compat.matrix.loading import load
    from compat.releases.index import Index
    from compat.report.formats import changes_json
    from compat.report.text import changes

    if command and (families or attention or dtypes or checks or tests):
        raise InputError("give either a command or options that select cells")
    # A project's test is a cell whose check is its node id.
    tests = [*(tests or ()), *(each for each in checks or () if ".py" in each)]
    changed = options.overrides(
        [*(pins or ()), f"{package}==latest"],  # so that its name is validated with the rest
        families=families, attention=attention, dtypes=dtypes, checks=None if tests else checks,
    )  # fmt: skip
    loaded, package = load(matrix, changed), canonicalize_name(package)
    index = Index(loaded.sources)
    versions = versions_from(good, bad, package, index)
    say(f"Releases of {package} from {good} to {bad}: {len(versions)}.")
    bisection = Bisection(
        loaded, package, versions, lambda step: say(f"{package} {step.version}: {step.mark.value}")
    )
    if command:
        boundary = by_command.bisect(bisection, command, out / "logs")
    else:
        boundary = bisection.of_cells(sweeping.trial_sweep(out / "logs", None), tests)
    if as_json:
        answer_json(changes_json.of_boundary(boundary))
    else:
        low, high = Version(boundary.last_good), Version(boundary.first_bad)
        yanked = [r for r in index.releases(package) if r.yanked and low < r.version < high]
        answer_outline(changes.of_bisection(boundary, [str(each.version) for each in yanked]))
    raise typer.Exit(ExitCode.COULD_NOT_TELL if boundary.untested else ExitCode.FINE)
