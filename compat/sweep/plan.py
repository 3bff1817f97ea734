"""A matrix with every choice made: the sessions, their pins and their cells."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from compat.environments.recipe import FLASH_ATTN, STACK, Recipe
from compat.errors import InputError
from compat.facts.attention import paths
from compat.files import publishable
from compat.machine import interpreter
from compat.matrix.axes import Axes, Combination
from compat.matrix.loading import Matrix
from compat.matrix.schema import ExcludeEntry, KnownEntry
from compat.matrix.values import CONTEMPORARY, is_exact
from compat.releases.index import Index
from compat.results.privacy import without_secrets
from compat.sweep import checkpoints
from compat.sweep.checkpoints import Checkpoint
from compat_harness.cells import FLASH_2, PROJECT_TESTS, Case, dtypes_for
from compat_harness.checks import Need, is_built_in, named
from compat_harness.known import Known, Selector

MAX_CELLS = 1_000_000


@dataclass(frozen=True)
class Project:
    """The user's own tests. Unless it is None, `only` lists the node ids to run."""

    folder: str
    tests: tuple[str, ...]
    env: dict[str, str]
    pytest_args: tuple[str, ...]
    timeout: float | None
    only: tuple[str, ...] | None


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
    project: Project | None = None
    models: tuple[Case, ...] = ()  # what the project's `compat_model` fixture ranges over
    gpus: tuple[str, ...] = ()

    @property
    def settings(self) -> dict[str, str]:
        """What the matrix gives that may hold a token, named as variables are."""
        sources = self.recipe.sources
        addresses = [sources.index or "", *sources.find_links, *self.recipe.addresses.values()]
        own = self.project.env if self.project else {}
        return {**own, "addresses": " ".join([*addresses, *self.recipe.project])}

    def timeout_of(self, case: Case | None) -> float:
        is_own_test = case is not None and not is_built_in(case.check)
        return (is_own_test and self.project and self.project.timeout) or self.timeout

    def narrowed(self, wanted: Collection[Case]) -> "SessionPlan":
        """The same environment with only these cells, which may be a project's tests."""
        tests = tuple(sorted({case.check for case in wanted if not is_built_in(case.check)}))
        cases = tuple(c for c in self.cases if c in wanted or (c == PROJECT_TESTS and tests))
        if self.project is None or PROJECT_TESTS in wanted:
            return replace(self, cases=cases)
        return replace(self, cases=cases, project=replace(self.project, only=tests))


def make(
    matrix: Matrix,
    python: str | None = None,
    tests: Sequence[str] = (),
    combinations: Sequence[Combination] | None = None,
) -> list[SessionPlan]:
    """With `tests`, which are node ids, only those run. `combinations` replace the index's."""
    settings = matrix.settings
    found = {name: checkpoints.locate(name, matrix.folder) for name in settings.families}
    by_name = {each.name: each for each in found.values()}
    project = _project(matrix, tests)
    models = [
        Case(family, attention, dtype, "")
        for family, attention in product(by_name, settings.attention)
        for dtype in dtypes_for(attention, settings.dtypes)
    ]
    cases = [
        replace(model, check=check)
        for model, check in product(models, () if tests else settings.checks)
        if named(check).applies_to(by_name[model.family].family)
    ]
    has_tests = project is not None and bool(project.tests) and project.only != ()
    cases += [PROJECT_TESTS] * has_tests
    existing = None if python is None else interpreter.inspect(python)
    if combinations is None:
        combinations = [_as_installed(existing)] if existing else combinations_of(matrix)
    if (count := len(cases) * len(combinations)) > MAX_CELLS:
        raise InputError(f"{matrix.name}: {count} cells; the limit is {MAX_CELLS}")
    excludes = [Selector(**_with_family_names(entry, matrix, found)) for entry in settings.exclude]
    known = tuple(Known(**_with_family_names(entry, matrix, found)) for entry in settings.known)
    sessions = []
    for combination in combinations:
        kept, kept_models = (
            tuple(c for c in group if not any(x.matches(combination.pins, c) for x in excludes))
            for group in (cases, models if has_tests else ())
        )
        if kept:
            sessions.append(
                SessionPlan(
                    name="_".join(map("-".join, combination.pins.items())) or "unpinned",
                    recipe=recipe_for(matrix, combination, kept),
                    existing=str(existing.executable) if existing else None,
                    cases=kept,
                    checkpoints=by_name,
                    known=known,
                    timeout=settings.timeout,
                    rerun=_rerun(matrix, combination, python),
                    project=project,
                    models=kept_models,
                    gpus=settings.gpus,
                )
            )
    return sessions


def _project(matrix: Matrix, tests: Sequence[str]) -> Project | None:
    given = matrix.settings.project
    if given is None:
        if tests:
            raise InputError(f"--test: {matrix.name} has no [project]")
        return None
    # --check asks for built-in checks alone; the tests are still collected, for their conftest.py.
    only = tuple(tests) if tests or "checks" in matrix.overridden else None
    return Project(
        str(matrix.folder), given.tests, given.env, given.pytest_args, given.timeout, only
    )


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
    return Combination({name: versions[name] for name in (*STACK, FLASH_ATTN) if name in versions})


def axes_of(matrix: Matrix) -> dict[str, tuple[str, ...]]:
    axes = dict(matrix.settings.packages)
    if FLASH_2 in matrix.settings.attention:
        axes.setdefault(FLASH_ATTN, (paths()[FLASH_2].usual,))
    return axes


def combinations_of(matrix: Matrix) -> list[Combination]:
    @cache
    def installed(name: str) -> str:
        host = interpreter.inspect(interpreter.users_python())
        if version := host.versions().get(name):
            return version
        raise InputError(f'packages.{name}: is "installed", but {host.executable} has no {name}')

    try:
        return Axes(axes_of(matrix), Index(matrix.sources).releases, installed).combinations()
    except InputError as error:
        raise InputError(f"{matrix.name}: {error}") from error


def recipe_for(matrix: Matrix, combination: Combination, cases: Sequence[Case]) -> Recipe:
    needed = (
        STACK
        if any(
            is_built_in(case.check) and Need.ACCELERATE in named(case.check).needs for case in cases
        )
        else STACK[:2]
    )
    python, project = matrix.settings.install.python, matrix.settings.project
    return Recipe(
        pins=combination.pins,
        unpinned=tuple(name for name in needed if name not in combination.pins),
        borrowed=combination.borrowed,
        python=str(interpreter.users_python()) if combination.borrowed else python,
        sources=matrix.sources,
        project=(*project.install, "pytest") if project else (),
        compile=matrix.settings.install.compile,
        addresses={
            name: address
            for name, address in matrix.addresses.items()
            if "+" in combination.pins.get(name, "")
        },
    )


def _rerun(matrix: Matrix, combination: Combination, python: str | None) -> tuple[str, ...]:
    """The arguments of `compat run` that select this environment again, on any later day."""
    arguments = [publishable(matrix.name)]
    if "timeout" in matrix.overridden:
        arguments += ["--timeout", f"{matrix.settings.timeout:g}"]
    if python:
        return (*arguments, "--python", publishable(python))
    for name, version in combination.pins.items():
        first, *others = axes_of(matrix)[name]
        if name in matrix.addresses and "+" in version:
            arguments += ["--with", f"{name} @ {without_secrets(matrix.addresses[name])}"]
        elif others or name in matrix.overridden or not (first == CONTEMPORARY or is_exact(first)):
            entry = "installed" if name in combination.borrowed else version
            arguments += ["--with", f"{name}=={entry}"]
    return tuple(arguments)
