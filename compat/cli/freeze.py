"""`compat freeze`."""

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
    from compat.environments.recipe import Recipe
    from compat.errors import InputError
    from compat.matrix.values import is_exact
    from compat.sweep import freeze as freezing

    if not is_exact(torch):
        raise InputError(f"--torch {torch}: is not an exact version")
    folder = folder.parent if folder.is_file() else folder
    freezing.freeze(folder, Recipe({"torch": torch}, python=python), say)
    answer(f"Froze {folder}: all witnesses agree, and every trait shows.")
