"""`compat bump`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from compat.cli import options
from compat.cli.options import GateFormat
from compat.errors import ExitCode, InputError

if TYPE_CHECKING:
    from compat.gate.compare import Comparison


def bump(
    matrix: options.MatrixName = None,
    write: Annotated[
        bool, typer.Option("--write", help="Update the pins, if the gate passes.")
    ] = False,
    out: options.Out = Path("compat-results/bump"),
    packages: Annotated[
        list[str] | None, typer.Option("--package", metavar="NAME", help="Move only this package.")
    ] = None,
    targets: Annotated[
        list[str] | None,
        typer.Option("--to", metavar="PKG==V", help='Try this, or "PKG @ git+URL@REF".'),
    ] = None,
    pre: Annotated[bool, typer.Option("--pre", help="Count pre-releases as newer.")] = False,
    blame: Annotated[bool, typer.Option(help="On failure, find the first bad release.")] = True,
    jobs: options.Jobs = None,
    as_json: options.AsJson = False,
    form: options.AnswerFormat = GateFormat.TERMINAL,
) -> None:
    """Try newer releases of a matrix's pins, and say whether they are safe."""
    from compat.cli import sweeping, verdict
    from compat.cli.output import say
    from compat.gate import moves
    from compat.gate.bump import Bump, Trial
    from compat.matrix.loading import load, parse_pins
    from compat.releases.index import Index
    from compat.report.formats import changes_json
    from compat.report.text import changes

    loaded = load(matrix)
    if write and loaded.is_shipped:
        raise InputError(f"--write: {loaded.name} is a shipped matrix; name a file of your own")
    if write and parse_pins(targets or ())[1]:
        raise InputError("--write: a git ref cannot be a pin in a matrix")
    index = Index(loaded.sources)
    loaded, wanted = moves.requested(loaded, targets or ())
    if packages or not targets:
        wanted += moves.available(loaded, index, packages or (), say, pre=pre)
    wanted = list({move.package: move for move in reversed(wanted)}.values())[::-1]
    result = Bump([])
    if wanted:
        trial = Trial(loaded, index, sweeping.trial_sweep(out / "logs", jobs), say)
        result = trial.run(wanted, blame=blame)
    if result.comparison:
        _save(result.comparison, out)
    if written := bool(write and wanted and result.exit_code is ExitCode.FINE):
        moves.write(loaded, wanted)
    verdict.give(
        changes.of_bump(result, loaded.name, written=written),
        changes_json.of_bump(result, written=written),
        result.comparison,
        GateFormat.JSON if as_json else form,
        out / "bump.json",
    )
    raise typer.Exit(result.exit_code)


def _save(comparison: "Comparison", out: Path) -> None:
    from compat.annotate import diagnoses
    from compat.cli.output import say
    from compat.files import write_whole
    from compat.report.digest import Digest
    from compat.report.html import page
    from compat.report.text import changes
    from compat.results import store

    store.write(comparison.baseline, out / "control" / store.FILE_NAME)
    store.write(comparison.candidate, out / "candidate" / store.FILE_NAME)
    text = page.render(
        Digest(diagnoses.added_to(comparison.candidate, say)), changes.of_gate(comparison)
    )
    write_whole(out / page.FILE_NAME, text)
