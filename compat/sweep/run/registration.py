"""Registers planned sessions with nox."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import nox
from nox.logger import logger

from compat.errors import CompatError, ExitCode
from compat.matrix import loading as matrix
from compat.results import store
from compat.sweep import plan
from compat.sweep.plan import SessionPlan
from compat.sweep.record import results_of
from compat.sweep.run import session
from compat.sweep.workspace import Workspace


def register(planned: SessionPlan, body: Callable[[nox.Session], None]) -> None:
    body.__doc__ = f"Cells: {len(planned.cases)}."
    # compat builds the environment itself, to cache it by its lock and not by its name.
    nox.session(name=planned.name, venv_backend="none", tags=["sweep"])(body)


def add_matrix_sessions(name: str | None, out: str) -> None:
    """Sessions that a user starts with `nox`. Each writes its own results file under `out`."""
    try:
        plans = plan.make(matrix.load(name))
    except CompatError as error:
        _register_failure(str(error))
        return
    for planned in plans:
        register(planned, _standalone(planned, Path(out) / planned.name / store.FILE_NAME))


def _register_failure(problem: str) -> None:
    """The noxfile's other sessions still work, and `nox -t sweep` fails instead of skipping."""
    logger.warning(f"The sweep could not be planned: {problem}")

    @nox.session(name="sweep", venv_backend="none", tags=["sweep"])
    def unplanned(nox_session: nox.Session) -> None:
        """The matrix could not be planned."""
        nox_session.error(problem)


def _standalone(planned: SessionPlan, path: Path) -> Callable[[nox.Session], None]:
    def body(nox_session: nox.Session) -> None:
        [ready] = session.with_weights([planned])
        with tempfile.TemporaryDirectory(prefix="compat-") as folder:
            workspace = Workspace(Path(folder))
            session.run(ready, workspace, nox_session.log)
            results = results_of([(ready, workspace)], "the session ended early")
        store.write(results, path)
        counts = ", ".join(f"{count} {status}" for status, count in results.counts.items())
        nox_session.log(f"{counts}; see `compat report {path}`")
        if results.exit_code is ExitCode.PROBLEM_FOUND:
            nox_session.error("there are red cells that no known entry covers")
        if results.exit_code is ExitCode.COULD_NOT_TELL:
            nox_session.error("could not tell: some or all cells did not run")

    return body
