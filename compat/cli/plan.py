"""`compat plan`."""

from dataclasses import asdict
from typing import Annotated

import typer

from compat.cli import options


def plan(
    matrix: options.MatrixName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON.")] = False,
    python: options.Python = None,
    pins: options.Pins = None,
    families: options.Families = None,
    attention: options.Paths = None,
    dtypes: options.Dtypes = None,
    checks: options.Checks = None,
) -> None:
    """Show the environments and cells of a matrix, and install nothing."""
    from compat.cli.output import answer, answer_json, stdout

    plans = options.planned(
        matrix, python, pins,
        families=families, attention=attention, dtypes=dtypes, checks=checks,
    )  # fmt: skip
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
