"""Arguments that `run` and `plan` share."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from compat.sweep.plan import SessionPlan

MatrixName = Annotated[
    str | None,
    typer.Argument(
        metavar="[MATRIX]",
        help="A file or a shipped matrix. Default: compat.toml if it is here, else `default`.",
    ),
]
Python = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="Check this existing environment, and install nothing."),
]
Pins = Annotated[
    list[str] | None,
    typer.Option("--with", metavar="PKG==V", help="Use this in place of the package's axis."),
]
Families = Annotated[
    list[str] | None, typer.Option("--family", metavar="A,B", help="In place of `families`.")
]
Paths = Annotated[
    list[str] | None, typer.Option("--attention", metavar="A,B", help="In place of `attention`.")
]
Dtypes = Annotated[
    list[str] | None, typer.Option("--dtype", metavar="A,B", help="In place of `dtypes`.")
]
Checks = Annotated[
    list[str] | None, typer.Option("--check", metavar="A,B", help="In place of `checks`.")
]


def planned(
    name: str | None,
    python: str | None,
    pins: list[str] | None,
    timeout: float | None = None,
    tests: list[str] | None = None,
    **lists: list[str] | None,
) -> "list[SessionPlan]":
    from compat.errors import InputError, UnavailableError
    from compat.sweep import matrix, plan

    if python and pins:
        raise InputError("--with cannot change the existing environment that --python names")
    keys = {key: ",".join(values).split(",") for key, values in lists.items() if values}
    loaded = matrix.load(name, matrix.Overrides(pins or (), {**keys, "timeout": timeout}))
    if sessions := plan.make(loaded, python, tests or ()):
        return sessions
    raise UnavailableError(f"{loaded.name}: nothing to run: no cell applies, or all are excluded")
