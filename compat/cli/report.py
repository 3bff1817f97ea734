"""`compat report`."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from compat.errors import CompatError, ExitCode

if TYPE_CHECKING:
    from compat.results.model import Results


class Format(str, Enum):
    HTML = "html"
    MARKDOWN = "markdown"
    JUNIT = "junit"


def report(
    results: Annotated[
        list[Path], typer.Argument(help="Results files, or their folders. Several are merged.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Default: beside the first file."),
    ] = None,
    output_format: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.HTML,
    baseline: Annotated[
        Path | None, typer.Option(metavar="RESULTS", help="Also show what changed since these.")
    ] = None,
) -> None:
    """Write index.html, summary.md or junit.xml from results files."""
    from compat.annotate import diagnoses
    from compat.cli.output import answer, say
    from compat.files import write_whole
    from compat.gate.compare import compare
    from compat.report.digest import Digest
    from compat.report.formats import junit
    from compat.report.html import page
    from compat.report.text import changes, outline, summary
    from compat.results import store

    digest = Digest(diagnoses.added_to(store.read_merged(results), say, offline=True))
    comparison = compare(store.read_merged([baseline]), digest.results) if baseline else None
    changed = changes.of_gate(comparison) if comparison else None
    if output_format is Format.HTML:
        name, text = page.FILE_NAME, page.render(digest, changed)
    elif output_format is Format.MARKDOWN:
        name = summary.FILE_NAME
        text = (f"{outline.as_markdown(changed)}\n" if changed else "") + summary.render(digest)
    else:
        name = junit.FILE_NAME
        text = junit.of_gate(comparison) if comparison else junit.of_results(digest.results)
    folder = out or (results[0] if results[0].is_dir() else results[0].parent)
    write_whole(folder / name, text)
    answer(f"{digest.headline}\nReport: {folder / name}")
    if out and digest.results.merged:
        answer(_save(digest.results, out / store.FILE_NAME))
    raise typer.Exit(ExitCode.COULD_NOT_TELL if digest.results.missing_shards else ExitCode.FINE)


def _save(merged: "Results", path: Path) -> str:
    """A merge replaces an earlier merge, but never the results of a run."""
    from compat.results import store

    try:
        is_free = not path.exists() or store.read(path).merged
    except CompatError:
        is_free = False
    if not is_free:
        return f"{path} is no earlier merge, so it stays; choose another --out to save this one."
    store.write(merged, path)
    return f"Merged results: {path}"
