"""Parses `compat bump`, which tries newer releases of a matrix's pins, and shows its answer.

The work is done in `compat.gate.bump`. Imports wait until the command runs, so that every other
command starts quickly.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from compat.cli import options
from compat.cli.options import GateFormat

if TYPE_CHECKING:
    from compat.gate.compare import Comparison


def bump(
    matrix_name: options.MatrixName = None,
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
    output_format: options.AnswerFormat = GateFormat.TERMINAL,
) -> None:
    """Try newer releases of a matrix's pins, and say whether they are safe."""
    from compat.cli import sweeping
    from compat.cli.output import say
    from compat.cli.verdict import GateAnswer
    from compat.gate.bump import BumpRequest, run_bump
    from compat.matrix.loading import load
    from compat.report.formats import changes_json
    from compat.report.text import bumps

    matrix = load(matrix_name)
    request = BumpRequest(packages or (), targets or (), pre=pre, blame=blame, write=write)
    sweep = sweeping.trial_sweep(out / "logs", jobs)
    outcome = run_bump(matrix, request, sweep, say, lambda comparison: _save(comparison, out))

    answer = GateAnswer(
        bumps.of_bump(outcome, matrix.name), changes_json.of_bump(outcome), outcome.comparison
    )
    answer.save(out, json_name="bump.json")
    answer.show(GateFormat.JSON if as_json else output_format)
    raise typer.Exit(outcome.exit_code)


def _save(comparison: "Comparison", out: Path) -> None:
    """Write the results of the current pins and of the new ones, and a page about the new ones."""
    from compat.annotate import diagnoses
    from compat.cli.output import say
    from compat.files import write_whole
    from compat.report.digest import Digest
    from compat.report.html import page
    from compat.report.text import changes
    from compat.results import store

    store.write(comparison.baseline, out / "control" / store.FILE_NAME)
    store.write(comparison.candidate, out / "candidate" / store.FILE_NAME)
    digest = Digest(diagnoses.added_to(comparison.candidate, say))
    write_whole(out / page.FILE_NAME, page.render(digest, changes.of_gate(comparison)))
