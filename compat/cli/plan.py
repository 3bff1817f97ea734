"""`compat plan`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from compat.cli import options
from compat.errors import InputError


def plan(
    matrix: options.MatrixName = None,
    as_json: options.AsJson = False,
    github: Annotated[
        bool, typer.Option("--github", help="Write the jobs of a GitHub Actions matrix.")
    ] = False,
    count: Annotated[
        int | None,
        typer.Option("--shards", min=1, help="With --github: jobs for each runner. Default: 8."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Save every version, for `run --plan`."),
    ] = None,
    python: options.Python = None,
    pins: options.Pins = None,
    families: options.Families = None,
    attention: options.Paths = None,
    dtypes: options.Dtypes = None,
    checks: options.Checks = None,
) -> None:
    """Show the environments and cells of a matrix, and install nothing."""
    from compat.cli.output import answer, answer_json, say, stdout
    from compat.sweep import saved_plan, shards

    if as_json and github:
        raise InputError("give one of --json and --github")
    changes = options.overrides(
        pins, families=families, attention=attention, dtypes=dtypes, checks=checks
    )
    loaded, plans = options.planned(matrix, python, changes)
    if out:
        saved_plan.write(out, loaded, changes, plans)
    if github:
        if unmanned := [gpu for gpu in loaded.settings.gpus if gpu not in loaded.settings.runners]:
            say(f"Only predicted, for lack of a label under [runners]: {', '.join(unmanned)}")
        # On one line, as $GITHUB_OUTPUT needs.
        answer_json({"include": list(shards.github_jobs(loaded, len(plans), count))}, indent=None)
        return
    if as_json:
        environments = [
            {"session": p.name, "pins": p.recipe.pins, "cells": list(map(asdict, p.cases))}
            for p in plans
        ]
        answer_json({"environments": environments})
        return
    answer(f"Environments: {len(plans)}. Cells: {sum(len(p.cases) for p in plans)}.\n", "bold")
    for each in plans:
        versions = [f"{name} {version}" for name, version in each.recipe.pins.items()]
        unpinned = [] if each.existing else [f"{name} unpinned" for name in each.recipe.unpinned]
        answer(f"  {', '.join(versions + unpinned)}: {len(each.cases)} cells")
    answer()
    for key in ("family", "attention", "dtype", "check"):
        values = dict.fromkeys(getattr(case, key) for each in plans for case in each.cases)
        values.pop("", None)
        stdout.print(f"{key}: {', '.join(values)}")
