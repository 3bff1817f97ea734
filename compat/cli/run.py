"""`compat run`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from compat.cli import options
from compat.errors import ExitCode, InputError


def run(
    matrix: options.MatrixName = None,
    out: options.Out = Path("compat-results"),
    jobs: options.Jobs = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run only this part of the environments.")
    ] = None,
    saved: Annotated[
        Path | None,
        typer.Option("--plan", metavar="FILE", help="Use the versions that `plan --out` chose."),
    ] = None,
    runner: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="Which of [runners] this machine is.")
    ] = None,
    python: options.Python = None,
    pins: options.Pins = None,
    families: options.Families = None,
    attention: options.Paths = None,
    dtypes: options.Dtypes = None,
    checks: options.Checks = None,
    tests: options.Tests = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For one cell. Default: 300.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Run only what the last sweep to --out did not finish.")
    ] = False,
) -> None:
    """Run a matrix's checks on real releases, and write a report."""
    from compat.annotate import diagnoses, predictions
    from compat.cli import sweeping
    from compat.cli.output import answer, say, stdout
    from compat.files import write_whole
    from compat.report.digest import Digest
    from compat.report.html import page
    from compat.report.text import terminal
    from compat.results import store
    from compat.sweep import resuming, saved_plan, shards

    part = shards.parse(shard or "1/1")
    changes = options.overrides(
        pins, timeout, families=families, attention=attention, dtypes=dtypes, checks=checks
    )
    if saved and (python or tests or pins or any(changes.keys.values())):
        raise InputError("--plan fixes what runs; give the other options to `compat plan`")
    loaded, plans = (
        saved_plan.read(saved, matrix) if saved else options.planned(matrix, python, changes, tests)
    )
    plans, record = shards.select(loaded, plans, part, runner)
    plans = sweeping.with_weights(plans)
    with resuming.journals(plans, out, resume=resume, say=say) as journals:
        results = sweeping.sweep(plans, out / "logs", jobs, journals=journals)
    results = diagnoses.added_to(predictions.added_to(results, plans), say, offline=bool(python))
    exit_code = results.exit_code if plans else ExitCode.FINE
    if plans:
        terminal.show(Digest(results), stdout)
    else:
        answer(f"Shard {shard} is empty: there are fewer environments than shards.")
    if shard or runner:
        results = replace(results, shards=(record,))
    if runner not in (None, shards.CPU) and (off := shards.off_gpu(results)):
        say(f"Could not tell: {off} ran on the CPU, so this is no result for {runner}.", "red")
        results = replace(results, shards=(replace(record, index=0),))
        exit_code = exit_code or ExitCode.COULD_NOT_TELL
    store.write(results, out / store.FILE_NAME)
    write_whole(out / page.FILE_NAME, page.render(Digest(results)))
    answer(f"Report: {out / page.FILE_NAME} (with {store.FILE_NAME} and logs/ beside it)")
    raise typer.Exit(exit_code)
