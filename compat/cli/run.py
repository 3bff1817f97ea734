"""`compat run`."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from compat.cli import options

if TYPE_CHECKING:
    from compat.results.model import Results
    from compat.sweep.plan import SessionPlan


def run(
    matrix: options.MatrixName = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="Where results and logs go.")
    ] = Path("compat-results"),
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, help="Sessions at a time. Default: one per core."),
    ] = None,
    python: options.Python = None,
    pins: options.Pins = None,
    families: options.Families = None,
    attention: options.Paths = None,
    dtypes: options.Dtypes = None,
    checks: options.Checks = None,
    tests: Annotated[
        list[str] | None,
        typer.Option("--test", metavar="ID", help="Run only this test of the project."),
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For one cell. Default: 300.")
    ] = None,
) -> None:
    """Run a matrix's checks on real releases, and write a report."""
    from compat.cli.output import answer, stdout
    from compat.files import write_whole
    from compat.report import page, terminal
    from compat.report.digest import Digest
    from compat.results import store

    plans = options.planned(
        matrix, python, pins, timeout, tests,
        families=families, attention=attention, dtypes=dtypes, checks=checks,
    )  # fmt: skip
    results = _sweep(plans, out / "logs", jobs)
    digest = Digest(results)
    terminal.show(digest, stdout)
    store.write(results, out / store.FILE_NAME)
    write_whole(out / page.FILE_NAME, page.render(digest))
    answer(f"Report: {out / page.FILE_NAME} (with {store.FILE_NAME} and logs/ beside it)")
    raise typer.Exit(results.exit_code)


def _sweep(plans: "list[SessionPlan]", logs: Path, jobs: int | None) -> "Results":
    from rich import progress

    from compat.cli.output import say, stderr
    from compat.sweep import driver, session

    # A cancelled CI job or `docker stop` ends a sweep as Ctrl-C does, with its results kept.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name, checkpoint in plans[0].checkpoints.items():
        if checkpoint.folder is None:
            say(f"Fetching {name}")
    plans = session.with_weights(plans)
    jobs = min(jobs or driver.default_jobs(plans), len(plans))
    total = sum(len(plan.cases) for plan in plans)
    say(f"Cells: {total}. Environments: {len(plans)}, {jobs} at a time. Logs: {logs}")
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    bar = progress.Progress(
        *columns, console=stderr, transient=True, disable=not stderr.is_terminal
    )
    with bar:
        task = bar.add_task("", total=total)
        events = driver.Events(lambda done: bar.update(task, completed=done), say)
        return _with_predictions(driver.run(plans, logs, jobs, events), plans)


def _with_predictions(results: "Results", plans: "list[SessionPlan]") -> "Results":
    from dataclasses import replace

    from compat.machine import model_config
    from compat.report.predictions import predict
    from compat.results.model import Prediction

    models = {
        name: model_config.for_family(name, each.family.config)
        for name, each in plans[0].checkpoints.items()
        if each.family
    }
    predictions: list[Prediction] = []
    for plan, environment in zip(plans, results.environments, strict=True):
        subjects = dict.fromkeys(
            (case.family, case.attention) for case in plan.cases if case.family
        )
        predictions += predict(environment, plan.gpus, subjects, models)
    return replace(results, predictions=tuple(predictions))
