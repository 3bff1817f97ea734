"""`compat scan`."""

from pathlib import Path
from typing import Annotated

import typer

from compat.cli import options


def scan(
    path: Annotated[Path, typer.Argument(help="A project, a file, or a model folder with code.")],
    package: Annotated[
        str, typer.Option(metavar="NAME", help="The library whose releases to check.")
    ] = "transformers",
    versions: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help='A range such as ">=4.40,<5". Default: as declared.'),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the releases that lack something which this code uses. Runs none of it."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet
    from packaging.utils import InvalidName, canonicalize_name

    from compat.cli import output
    from compat.errors import InputError
    from compat.history.library import History
    from compat.report.text import scan as report
    from compat.scan.scanning import scan as run_scan

    try:
        name = canonicalize_name(package, validate=True)
        bare = versions and versions.strip()[:1].isdigit()
        wanted = None if versions is None else SpecifierSet(_pin(versions) if bare else versions)
    except InvalidName:
        raise InputError(f"--package {package}: not a package name") from None
    except InvalidSpecifier:
        raise InputError(f'--versions {versions}: write a range, such as ">=4.40,<5"') from None
    found = run_scan(path, History(name, output.say), wanted)
    if as_json:
        output.answer_json(report.as_json(found))
    else:
        output.answer_outline(report.as_outline(found), whole=True)
    raise typer.Exit(found.exit_code)


def _pin(version: str) -> str:
    """`4.40` means that minor, and `4.40.2` that release."""
    return f"=={version.strip()}" + ".*" * (version.count(".") < 2 and "*" not in version)
