"""The built-in checks as pytest items."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generator, Iterator

import pytest

from compat_harness import known
from compat_harness.cells import CHECKS, USUAL_PATHS, Case, Outcome, Status, Stop, dtypes_for
from compat_harness.families import (
    CONFIG,
    DEFAULT_FAMILIES,
    Family,
    applies,
    shipped_as,
    shipped_families,
)
from compat_harness.runner import Runner

if TYPE_CHECKING:
    from compat_harness.bench import Wrap


def wrap_of(config: pytest.Config) -> Wrap | None:
    hook = config.hook.pytest_compat_wrap_model
    if not hook.get_hookimpls():
        return None
    return lambda model, case: hook(
        model=model, family=case.family, attention=case.attention, dtype=case.dtype
    )


@dataclass(eq=False)
class Models:
    """What the `compat_model` fixture ranges over."""

    runner: Runner
    cases: list[Case]

    def narrowed(self, test: pytest.Item) -> list[Case]:
        cases = self.cases
        for marker in test.iter_markers("compat"):
            if marker.args or marker.kwargs.keys() - {"family", "attention", "dtype"}:
                pytest.fail("mark.compat takes family=, attention= and dtype=", pytrace=False)
            selector = known.Selector({}, **{k: known.listed(v) for k, v in marker.kwargs.items()})
            cases = [case for case in cases if selector.matches({}, case)]
        return cases

    def load(self, case: Case, wrap: Wrap | None) -> Any:
        try:
            return self.runner.model(case, wrap)
        except Stop as stop:
            if stop.outcome.status.ran:
                raise
            pytest.skip(f"{stop.outcome.status}: {stop.outcome.detail}")


def models_of(config: pytest.Config) -> Models:
    """A sweep registers its own; otherwise they come from the command line."""
    for each in config.pluginmanager.get_plugins():
        if isinstance(each, Models):
            return each
    names = config.getoption("compat_family") or DEFAULT_FAMILIES
    families = {family.name: family for family in map(_find_family, names)}
    cases = [
        Case(family, path, dtype, "")
        for family in families
        for path in dict.fromkeys(config.getoption("compat_attention") or USUAL_PATHS)
        for dtype in dtypes_for(path, config.getoption("compat_dtype") or ["float32"])
    ]
    models = Models(Runner(families), cases)
    config.pluginmanager.register(models)
    return models


def checks_from_options(config: pytest.Config) -> BuiltInChecks:
    for name in ("torch", "transformers"):
        if not importlib.util.find_spec(name):
            raise pytest.UsageError(f"--compat needs {name}, which is not installed here")
    models = models_of(config)
    cases = [
        replace(model, check=check)
        for model in models.cases
        for check in dict.fromkeys(config.getoption("compat_check") or CHECKS)
        if applies(check, models.runner.families[model.family])
    ]
    return BuiltInChecks(models.runner, cases)


class BuiltInChecks:
    """Registered only under `--compat`, or in a sweep."""

    def __init__(self, runner: Runner, cases: list[Case]) -> None:
        self.runner = runner
        self.cases = cases
        self.statuses: list[Status] = []
        self._where = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """From reports, because under xdist the checks run in other processes."""
        properties = dict(report.user_properties)
        if report.when == "call" and "compat_status" in properties:
            self.statuses.append(Status(properties["compat_status"]))
            self._where = str(properties["compat_stack"])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if isinstance(collector, pytest.Session):
            report.result.append(
                Checks.from_parent(collector, name="compat", nodeid="compat", plugin=self)
            )

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if any(status.ran for status in self.statuses):
            terminalreporter.write_line(f"compat: measured on {self._where}")
        if self._could_not_tell():
            terminalreporter.write_line("compat: could not tell; -rs shows why checks were skipped")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """To pytest a skip is a success, but a check that did not run proves nothing."""
        if session.exitstatus == pytest.ExitCode.OK and self._could_not_tell():
            session.exitstatus = 3

    def _could_not_tell(self) -> bool:
        nothing_ran = bool(self.statuses) and not any(status.ran for status in self.statuses)
        return nothing_ran or Status.NOT_RUN in self.statuses


def _find_family(name: str) -> Family:
    if shipped := shipped_as(name, Path()):
        return shipped
    if (Path(name) / CONFIG).is_file():
        return Family(name, Path(name).resolve())
    raise pytest.UsageError(
        f"--compat-family: {name!r} is neither a folder with a {CONFIG} nor one of "
        + ", ".join(shipped_families())
    )


class Checks(pytest.Collector):
    def __init__(self, *, plugin: BuiltInChecks, **options: Any) -> None:
        super().__init__(**options)
        self.plugin = plugin

    def collect(self) -> Iterator[pytest.Item]:
        for case in self.plugin.cases:
            name = f"{case.check}[{case.family}-{case.attention}-{case.dtype}]"
            yield Check.from_parent(self, name=name, plugin=self.plugin, case=case)


class Check(pytest.Item):
    def __init__(self, *, plugin: BuiltInChecks, case: Case, **options: Any) -> None:
        super().__init__(**options)
        self.plugin = plugin
        self.case = case
        self.outcome: Outcome | None = None

    def runtest(self) -> None:
        runner = self.plugin.runner
        self.outcome = outcome = runner.run(self.case, wrap_of(self.config))
        versions = ", ".join(map(" ".join, runner.versions.items()))
        self.user_properties.append(("compat_status", outcome.status.value))
        self.user_properties.append(("compat_stack", f"{runner.device} with {versions}"))
        summary = f"{outcome.status}: {outcome.detail}"
        if not outcome.status.ran:
            pytest.skip(summary)
        if outcome.status.is_red:
            expected = (
                entry
                for entry in known.shipped_defects()
                if entry.expects(runner.versions, self.case, runner.device)
            )
            reason = known.reason_for(expected, outcome.status, outcome.detail)
            if reason:
                pytest.xfail(f"known upstream defect: {reason}")  # returns under --runxfail
            pytest.fail(f"{summary}\n{outcome.traceback or ''}".strip(), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
