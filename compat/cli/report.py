"""`compat report`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer


class Format(str, Enum):
    HTML = "html"


def report(
    results: Annotated[
        list[Path], typer.Argument(help="Results files, or their folders. Several are merged.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Default: beside the first file."),
    ] = None,
    output_format: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.HTML,
) -> None:
    """Write a self-contained index.html from results files."""
    from compat.cli.output import answer
    from compat.files import write_whole
    from compat.report import page
    from compat.report.digest import Digest
    from compat.results import model, store

    digest = Digest(model.merge(store.read(file) for path in results for file in store.find(path)))
    path = (out or (results[0] if results[0].is_dir() else results[0].parent)) / page.FILE_NAME
    write_whole(path, page.render(digest))
    answer(f"{digest.headline}\nReport: {path}")
