"""The models that a pytest run ranges over, for the `compat_model` fixture and the checks alike.

In plain pytest the `--compat-*` options choose them, and in a sweep the matrix does.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from compat_harness import known
from compat_harness.cells import USUAL_PATHS, Case, Stop
from compat_harness.grid import Grid
from compat_harness.models import families
from compat_harness.models.families import CONFIG, DEFAULT_FAMILIES, Family
from compat_harness.runner import Runner

if TYPE_CHECKING:
    from compat_harness.measure.bench import Wrap

_MARKER_KEYS = {"family", "attention", "dtype"}


@dataclass(eq=False)  # pytest keeps its plugins in a set
class Models:
    """One case for each family, attention path and dtype, and the runner that loads them."""

    runner: Runner
    cases: list[Case]

    def cases_for(self, test: pytest.Item) -> list[Case]:
        """Return the cases that are left after the test's `compat` markers."""
        cases = self.cases
        for marker in test.iter_markers("compat"):
            if marker.args or marker.kwargs.keys() - _MARKER_KEYS:
                pytest.fail("mark.compat takes family=, attention= and dtype=", pytrace=False)
            patterns: dict[str, Any] = {
                key: known.listed(value) for key, value in marker.kwargs.items()
            }
            cases = list(filter(known.Selector(**patterns).selects_case, cases))
        return cases

    def load(self, case: Case, wrap: Wrap | None) -> Any:
        """Return a fresh model, or skip the test if this release or machine cannot give one."""
        try:
            return self.runner.model(case, wrap)
        except Stop as stop:
            if stop.outcome.status.ran:  # it loaded wrongly, which is a failure
                raise
            pytest.skip(f"{stop.outcome.status}: {stop.outcome.detail}")


def id_of(case: Case) -> str:
    """Return how a model appears between the brackets of a test's id."""
    return f"{case.family}-{case.attention}-{case.dtype}"


def models_of(config: pytest.Config) -> Models:
    """Return this run's models. A sweep registers its own; otherwise the options choose them."""
    for plugin in config.pluginmanager.get_plugins():
        if isinstance(plugin, Models):
            return plugin
    grid = grid_from_options(config)
    found = {name: family for name, family in grid.families.items() if family}
    models = Models(Runner(found), grid.models())
    config.pluginmanager.register(models)  # so that the next call finds it
    return models


def grid_from_options(config: pytest.Config) -> Grid:
    """Return the models that the `--compat-*` options ask for."""
    names = config.getoption("compat_family") or DEFAULT_FAMILIES
    return Grid(
        families={family.name: family for name in names for family in _families_named(name)},
        attention=config.getoption("compat_attention") or USUAL_PATHS,
        dtypes=config.getoption("compat_dtype") or ["float32"],
    )


def wrap_of(config: pytest.Config) -> Wrap | None:
    """Return the project's `pytest_compat_wrap_model` as a function, or None if it has none."""
    hook = config.hook.pytest_compat_wrap_model
    if not hook.get_hookimpls():
        return None
    return lambda model, case: hook(
        model=model, family=case.family, attention=case.attention, dtype=case.dtype
    )


def _families_named(name: str) -> list[Family]:
    """Return the shipped families, the model types or the folder that `--compat-family` names."""
    here = Path()
    names = families.names_matching(name, here) if families.is_selection(name, here) else [name]
    found = [family for family in (families.built_in(match, here) for match in names) if family]
    if found:
        return found
    if (Path(name) / CONFIG).is_file():
        return [Family(name, Path(name).resolve())]
    choices = ", ".join(families.shipped_families())
    raise pytest.UsageError(
        f"--compat-family: {name!r} is neither a folder with a {CONFIG}, a model type, "
        f"nor one of {choices}"
    )
