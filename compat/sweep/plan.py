"""A matrix with every choice made: the sessions, their pins and their cells."""

from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from compat.errors import InputError
from compat.files import publishable
from compat.machine import interpreter
from compat.releases.index import Index
from compat.releases.sources import Sources
from compat.sweep import checkpoints
from compat.sweep.axes import Axes, Combination
from compat.sweep.checkpoints import Checkpoint
from compat.sweep.matrix import Matrix
from compat.sweep.schema import CONTEMPORARY, ExcludeEntry, KnownEntry, is_exact
from compat_harness.cells import NEEDS_ACCELERATE, Case
from compat_harness.families import applies
from compat_harness.known import Known, Selector

MAX_CELLS = 1_000_000
_STACK = ("torch", "transformers", "accelerate")


@dataclass(frozen=True)
class Recipe:
    """How to build an environment. `python` is also the one that `borrowed` packages are in."""

    pins: dict[str, str]
    unpinned: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()
    python: str | None = None
    sources: Sources = field(default_factory=Sources)


@dataclass(frozen=True)
class SessionPlan:
    """All that one session needs. With an `existing` interpreter, nothing is built."""

    name: str
    recipe: Recipe
    existing: str | None
    cases: tuple[Case, ...]
    checkpoints: dict[str, Checkpoint]
    known: tuple[Known, ...]
    timeout: float
    rerun: tuple[str, ...]


def make(matrix: Matrix, python: str | None = None) -> list[SessionPlan]:
    settings = matrix.settings
    found = {name: checkpoints.locate(name, matrix.folder) for name in settings.families}
    cases = [
        Case(found[name].name, attention, dtype, check)
        for name, attention, dtype, check in product(
            found, settings.attention, settings.dtypes, settings.checks
        )
        if applies(check, found[name].family)
    ]
    existing = None if python is None else interpreter.inspect(python)
    combinations = [_as_installed(existing)] if existing else _combinations(matrix)
    if (count := len(cases) * len(combinations)) > MAX_CELLS:
        raise InputError(f"{matrix.name}: {count} cells; the limit is {MAX_CELLS}")
    excludes = [Selector(**_with_family_names(entry, matrix, found)) for entry in settings.exclude]
    known = tuple(Known(**_with_family_names(entry, matrix, found)) for entry in settings.known)
    sessions = []
    for combination in combinations:
        kept = [c for c in cases if not any(x.matches(combination.pins, c) for x in excludes)]
        if kept:
            sessions.append(
                SessionPlan(
                    name="_".join(map("-".join, combination.pins.items())) or "unpinned",
                    recipe=_recipe(matrix, combination, kept),
                    existing=str(existing.executable) if existing else None,
                    cases=tuple(kept),
                    checkpoints={each.name: each for each in found.values()},
                    known=known,
                    timeout=settings.timeout,
                    rerun=_rerun(matrix, combination, python),
                )
            )
    return sessions


def _with_family_names(
    entry: ExcludeEntry | KnownEntry, matrix: Matrix, found: dict[str, Checkpoint]
) -> dict[str, Any]:
    """However an entry spells a family's folder, it means that family."""
    by_folder = {each.folder.resolve(): each.name for each in found.values() if each.folder}
    folders = ((matrix.folder / Path(name).expanduser()).resolve() for name in entry.family)
    return {**dict(entry), "family": (*entry.family, *filter(None, map(by_folder.get, folders)))}


def _as_installed(existing: interpreter.Interpreter) -> Combination:
    versions = existing.versions()
    if missing := [name for name in ("torch", "transformers") if name not in versions]:
        raise InputError(f"{existing.executable}: has no {' and no '.join(missing)}")
    return Combination({name: versions[name] for name in _STACK if name in versions})


def _combinations(matrix: Matrix) -> list[Combination]:
    @cache
    def installed(name: str) -> str:
        host = interpreter.inspect(interpreter.users_python())
        if version := host.versions().get(name):
            return version
        raise InputError(f'packages.{name}: is "installed", but {host.executable} has no {name}')

    try:
        return Axes(
            matrix.settings.packages, Index(matrix.sources).releases, installed
        ).combinations()
    except InputError as error:
        raise InputError(f"{matrix.name}: {error}") from error


def _recipe(matrix: Matrix, combination: Combination, cases: list[Case]) -> Recipe:
    needed = _STACK if any(case.check in NEEDS_ACCELERATE for case in cases) else _STACK[:2]
    python = matrix.settings.install.python
    return Recipe(
        pins=combination.pins,
        unpinned=tuple(name for name in needed if name not in combination.pins),
        borrowed=combination.borrowed,
        python=str(interpreter.users_python()) if combination.borrowed else python,
        sources=matrix.sources,
    )


def _rerun(matrix: Matrix, combination: Combination, python: str | None) -> tuple[str, ...]:
    """The arguments of `compat run` that select this environment again, on any later day."""
    arguments = [publishable(matrix.name)]
    if "timeout" in matrix.overridden:
        arguments += ["--timeout", f"{matrix.settings.timeout:g}"]
    if python:
        return (*arguments, "--python", publishable(python))
    for name, version in combination.pins.items():
        first, *others = matrix.settings.packages[name]
        if others or name in matrix.overridden or not (first == CONTEMPORARY or is_exact(first)):
            entry = "installed" if name in combination.borrowed else version
            arguments += ["--with", f"{name}=={entry}"]
    return tuple(arguments)
