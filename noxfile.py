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


@nox.session(venv_backend="uv", default=False)
def oldest_uv(session: nox.Session) -> None:
    """Run the tests of what depends on uv, with the oldest release that compat allows."""
    declared = nox.project.load_toml("pyproject.toml")["project"]["dependencies"]
    [oldest] = [line.replace(">=", "==") for line in declared if line.startswith("uv>=")]
    session.install("--editable", ".[dev]", oldest)
    tests = ["tests/index/test_uv.py", "tests/environments/test_isolation.py", "-k", "uv or large"]
    session.run("pytest", *(session.posargs or tests))


compat.add_sessions(os.environ.get("COMPAT_MATRIX"))
