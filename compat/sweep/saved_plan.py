"""A plan as a file, so that machines which start at different times run the same versions."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from compat.environments import resolving
from compat.environments.installer import Installer, UnresolvableError
from compat.errors import InputError
from compat.files import publishable, read_text, write_whole
from compat.matrix import loading as matrix
from compat.matrix.axes import Combination
from compat.matrix.loading import Matrix, Overrides
from compat.matrix.values import Exact, Package
from compat.sweep import plan
from compat.sweep.plan import SessionPlan


@dataclass(frozen=True)
class _Environment:
    pins: dict[Package, Exact]
    borrowed: tuple[Package, ...]
    packages: dict[Package, Exact]


@dataclass(frozen=True)
class _Saved:
    schema: Literal[1]
    matrix: str
    digest: str
    overrides: dict[str, list[str]]
    pins: list[str]
    environments: list[_Environment]


_ADAPTER = TypeAdapter(_Saved)


def write(path: Path, loaded: Matrix, overrides: Overrides, plans: Sequence[SessionPlan]) -> None:
    """Every environment is resolved now, so indirect dependencies are fixed too."""
    if loaded.addresses or any(each.existing for each in plans):
        raise InputError("--out: a plan with --python or a git ref cannot be saved")
    with ThreadPoolExecutor(4) as pool:
        resolved = list(pool.map(_resolved, plans))
    keys = {key: value for key, value in overrides.keys.items() if value is not None}
    name = publishable(loaded.name)
    saved = _Saved(1, name, _digest(loaded), keys, list(overrides.pins), resolved)
    write_whole(path, _ADAPTER.dump_json(saved, indent=1).decode() + "\n")


def read(path: Path, name: str | None) -> tuple[Matrix, list[SessionPlan]]:
    """`name` is where the plan's matrix is on this machine, if it has moved."""
    try:
        saved = _ADAPTER.validate_json(read_text(path, 64))
    except ValidationError as error:
        raise InputError(f"{path}: not a plan that `compat plan --out` wrote") from error
    loaded = matrix.load(name or saved.matrix, Overrides(saved.pins, saved.overrides))
    if _digest(loaded) != saved.digest:
        raise InputError(f"{path}: {loaded.name} has changed since; run `compat plan` again")
    combinations = [Combination(each.pins, each.borrowed) for each in saved.environments]
    preferred = {tuple(each.pins.items()): each.packages for each in saved.environments}
    return loaded, [
        replace(p, recipe=replace(p.recipe, preferred=preferred[tuple(p.recipe.pins.items())]))
        for p in plan.make(loaded, combinations=combinations)
    ]


def _resolved(planned: SessionPlan) -> _Environment:
    recipe = planned.recipe
    try:
        packages = resolving.resolve(recipe, Installer(recipe.sources, lambda _: None)).downloads
    except UnresolvableError:  # the shard will find that too, and record it
        packages = {}
    return _Environment(recipe.pins, recipe.borrowed, packages)


def _digest(loaded: Matrix) -> str:
    lines = read_text(loaded.path, 1).splitlines()
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
