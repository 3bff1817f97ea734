"""The `compat scan` command, which finds the releases that lack something that some code uses."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from compat.cli import options
from compat.errors import InputError

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


def scan(
    path: Annotated[Path, typer.Argument(help="A project, a wheel, a file, or a model folder.")],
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
    from compat.cli import output
    from compat.report.text.scan import as_document, as_outline
    from compat.scan import scanning
    from compat.wheels.library import History

    history = History(_parse_package(package), progress=output.say)
    wanted = None if versions is None else _parse_versions(versions)
    result = scanning.scan(path, history, wanted)
    if as_json:
        output.answer_json(as_document(result))
    else:
        output.answer_outline(as_outline(result), whole=True)
    raise typer.Exit(result.exit_code)


def _parse_package(text: str) -> str:
    """Return the canonical form of the name given to `--package`."""
    from packaging.utils import InvalidName, canonicalize_name

    try:
        return canonicalize_name(text, validate=True)
    except InvalidName:
        raise InputError(f"--package {text}: not a package name") from None


def _parse_versions(text: str) -> "SpecifierSet":
    """Return the range given to `--versions`. `4.40` means that minor, and `4.40.2` that patch."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    specifier = text.strip()
    if specifier[:1].isdigit():
        lacks_patch = specifier.count(".") < 2 and "*" not in specifier
        specifier = f"=={specifier}.*" if lacks_patch else f"=={specifier}"
    try:
        return SpecifierSet(specifier)
    except InvalidSpecifier:
        raise InputError(f'--versions {text}: write a range, such as ">=4.40,<5"') from None
