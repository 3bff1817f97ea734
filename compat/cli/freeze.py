"""The `compat freeze` command, which makes a new family's tiny checkpoint and goldens."""

from pathlib import Path
from typing import Annotated

import typer


def freeze(
    folder: Annotated[Path, typer.Argument(help="A folder that holds a family.json.")],
    torch: Annotated[str, typer.Option(metavar="V", help="The torch to run it on.")] = "2.13.0",
    python: Annotated[str, typer.Option(metavar="V", help="The Python to run it on.")] = "3.11",
) -> None:
    """Make a family's tiny checkpoint and goldens from its family.json."""
    from compat.cli.output import answer, say
    from compat.environments.spec import EnvironmentSpec
    from compat.errors import InputError
    from compat.sweep.freeze import freeze
    from compat_harness.versions import is_version

    if not is_version(torch):
        raise InputError(f"--torch {torch}: is not an exact version")
    if folder.is_file():  # the user named the family.json itself
        folder = folder.parent
    freeze(folder, EnvironmentSpec({"torch": torch}, python=python), say)
    answer(f"Froze {folder}: all witnesses agree, and every trait shows.")
