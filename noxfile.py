"""`nox` runs lint, typecheck and tests. `nox -t sweep` runs the matrix in `COMPAT_MATRIX`."""

import os

import nox

import compat

nox.options.sessions = ["lint", "typecheck", "tests"]


@nox.session(venv_backend="none")
def lint(session: nox.Session) -> None:
    """Check style, and that imports point one way."""
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports")


@nox.session(venv_backend="none")
def typecheck(session: nox.Session) -> None:
    """Run mypy, strict, on the source."""
    session.run("mypy")


@nox.session(venv_backend="none")
def tests(session: nox.Session) -> None:
    """Run the test suite."""
    session.run("pytest", *session.posargs)


compat.add_sessions(os.environ.get("COMPAT_MATRIX"))
