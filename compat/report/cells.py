"""Describes a group of cells for a report: what they are about, and how to run them again.

For a project's own test, the check is its pytest node id. Its family, path and dtype are empty
unless it uses one of compat's models.
"""

import shlex
from collections.abc import Sequence

from compat.report.text.wording import distinct
from compat.results.model import Cell, Environment
from compat_harness.cells import PROCESS_END, PROJECT_TESTS
from compat_harness.checks import is_built_in

_RERUN_FOLDER = "compat-results/rerun"  # so that a rerun does not replace the whole sweep
_MOST_FAMILIES = 3


def subject_of(cells: Sequence[Cell]) -> str:
    """Name the models of the cells, as in "llama, gpt2 eager/sdpa float16", or say "project"."""
    families = distinct(cell.family for cell in cells if cell.family)
    paths = distinct(cell.attention for cell in cells if cell.attention)
    dtypes = distinct(cell.dtype for cell in cells)
    words = [
        ", ".join(families) if len(families) <= _MOST_FAMILIES else f"{len(families)} families",
        "/".join(paths),
    ]
    if dtypes != ["float32"]:  # the default goes without saying
        words += dtypes
    return " ".join(word for word in words if word) or "project"


def rerun_command(environment: Environment, cells: Sequence[Cell]) -> str:
    """Return a shell command that runs these cells of one environment again."""
    parts = [rerun_start(environment), rerun_models(cells), rerun_end(cells)]
    return " ".join(filter(None, parts))


def rerun_start(environment: Environment) -> str:
    """Return the part of that command that selects the environment."""
    return _joined(["compat", "run", *environment.rerun])


def rerun_models(cells: Sequence[Cell]) -> str:
    """Return the part of that command that selects the models."""
    if _needs_every_cell(cells):
        return ""
    words = _list_option("--family", [cell.family for cell in cells])
    words += _list_option("--attention", [cell.attention for cell in cells])
    words += _list_option("--dtype", [cell.dtype for cell in cells])
    return _joined(words)


def rerun_end(cells: Sequence[Cell]) -> str:
    """Return the part of that command that selects the checks, and names the folder."""
    checks = distinct(cell.check for cell in cells)
    options = [] if _needs_every_cell(cells) else _check_options(checks)
    return _joined([*options, "--out", _RERUN_FOLDER])


def _needs_every_cell(cells: Sequence[Cell]) -> bool:
    """Say whether a process crashed at its end, for which any of its cells may be the reason."""
    return any(cell.check == PROCESS_END.check for cell in cells)


def _joined(words: list[str]) -> str:
    return " ".join(map(_quoted, words))


def _list_option(flag: str, values: list[str]) -> list[str]:
    """Return an option that lists the values, or nothing if all of them are empty."""
    named = distinct(value for value in values if value)
    return [flag, ",".join(named)] if named else []


def _check_options(checks: list[str]) -> list[str]:
    """Return the options that select these checks or tests, or nothing if all have to run."""
    built_in = [check for check in checks if is_built_in(check)]
    if built_in == checks:
        return ["--check", ",".join(checks)]
    # `--test` turns the built-in checks off, and it cannot name tests that were never collected.
    if built_in or PROJECT_TESTS.check in checks:
        return []
    options = []
    for node_id in checks:
        options += ["--test", node_id]
    return options


def _quoted(word: str) -> str:
    """Quote a word for a shell. Results write the home folder as `~`, which must stay bare."""
    if word.startswith("~/"):
        return "~/" + shlex.quote(word.removeprefix("~/"))
    return shlex.quote(word)
