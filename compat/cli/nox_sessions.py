"""Offers a matrix's environments as sessions in the user's own noxfile: `compat.add_sessions`.

They go through the same `pool` and `finish` as `compat run`, so the two give the same results.
"""

import re
import sys
from pathlib import Path

import nox
from nox.logger import logger

from compat.errors import CompatError, ExitCode
from compat.matrix import loading
from compat.results import store
from compat.sweep import plan
from compat.sweep.finishing import finish
from compat.sweep.run import pool
from compat.sweep.run.session import with_weights
from compat.sweep.session_plan import SessionPlan
from compat_harness.versions import minor, public

_TAG_OF_ALL = "sweep"


def add_sessions(matrix_name: str | None, out: Path) -> None:
    """Register one session for each environment. Each writes its own folder under `out`."""
    try:
        matrix = loading.load(matrix_name)
        plans = plan.require_sessions(matrix, plan.make(matrix))
    except CompatError as error:
        _register_failure(str(error))
        return
    for planned in plans:
        _register(planned, out / planned.name)


def _register(planned: SessionPlan, out: Path) -> None:
    def body(nox_session: nox.Session) -> None:
        _run(planned, out, nox_session)

    body.__doc__ = f"Cells: {len(planned.cases)}."  # which `nox -l` shows
    # compat builds the environment itself, to cache it by its versions and not by its name.
    nox.session(name=planned.name, venv_backend="none", tags=_tags_of(planned))(body)


def _tags_of(planned: SessionPlan) -> list[str]:
    """Return the tags by which `nox -t` and `nox -k` select a package's version or minor."""
    tags = [_TAG_OF_ALL]
    for name, version in planned.spec.pins.items():
        exact = f"{name}-{public(version)}"
        # `-k` reads a Python expression, in which a name can have no dash or dot.
        tags += [f"{name}-{minor(version)}", exact, re.sub(r"\W", "_", exact)]
    return list(dict.fromkeys(tags))


def _run(planned: SessionPlan, out: Path, nox_session: nox.Session) -> None:
    """Run one environment, save its results, and fail the session unless they are fine."""
    plans = with_weights([planned])  # finds each model's weights, and downloads those on the Hub
    results = pool.run(plans, out / "logs", 1, pool.Events(output=_echo))
    results = finish(results, plans, nox_session.log, offline=False)
    path = out / store.FILE_NAME
    store.write(results, path)
    if pool.was_interrupted(results):
        raise KeyboardInterrupt  # so that nox does not go on to its next session

    counts = ", ".join(f"{count} {status}" for status, count in results.counts.items())
    nox_session.log(f"{counts}; see `compat report {path}`")
    if results.exit_code is ExitCode.PROBLEM_FOUND:
        nox_session.error("there are red cells that no known entry covers")
    if results.exit_code is ExitCode.COULD_NOT_TELL:
        nox_session.error("could not tell: some or all cells did not run")


def _echo(line: str) -> None:
    print(line, end="", file=sys.stderr, flush=True)


def _register_failure(problem: str) -> None:
    """Keep the noxfile's other sessions working, and make `nox -t sweep` fail instead of skip."""
    logger.warning(f"The sweep could not be planned: {problem}")

    @nox.session(name=_TAG_OF_ALL, venv_backend="none", tags=[_TAG_OF_ALL])
    def unplanned(nox_session: nox.Session) -> None:
        """The matrix could not be planned."""
        nox_session.error(problem)
