"""The built-in checks as pytest items."""

from __future__ import annotations

import importlib.util
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generator, Iterator

import pytest

from compat_harness import known, stack
from compat_harness.cells import ATTENTION_PATHS, CHECKS, Case, Outcome, Status
from compat_harness.families import CONFIG, Family, applies, shipped_families

if TYPE_CHECKING:
    from compat_harness.bench import Bench


class BuiltInChecks:
    """Registered only under `--compat`."""

    def __init__(self, config: pytest.Config) -> None:
        for name in ("torch", "transformers"):
            if not importlib.util.find_spec(name):
                raise pytest.UsageError(f"--compat needs {name}, which is not installed here")
        names = config.getoption("compat_family") or shipped_families()
        self.families = {family.name: family for family in map(_find_family, names)}
        self.cases = [
            Case(*fields)
            for fields in product(
                self.families,
                dict.fromkeys(config.getoption("compat_attention") or ATTENTION_PATHS),
                dict.fromkeys(config.getoption("compat_dtype") or ["float32"]),
                dict.fromkeys(config.getoption("compat_check") or CHECKS),
            )
            if applies(fields[3], self.families[fields[0]])
        ]
        self.statuses: list[Status] = []
        self._where = ""
        self._bench: Bench | None = None

    @cached_property
    def versions(self) -> dict[str, str]:
        return stack.imported_versions()

    @cached_property
    def device(self) -> str:
        return stack.choose_device()

    def run(self, case: Case) -> Outcome:
        from compat_harness import checks
        from compat_harness.bench import Bench

        if self._bench is None or self._bench.family.name != case.family:
            self._bench = Bench(self.families[case.family], self.device)
        return checks.run(self._bench, case)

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
    shipped = shipped_families()
    if name.lower() in shipped:
        return shipped[name.lower()]
    if (Path(name) / CONFIG).is_file():
        return Family(name, Path(name).resolve())
    raise pytest.UsageError(
        f"--compat-family: {name!r} is neither a folder with a {CONFIG} nor one of "
        + ", ".join(shipped)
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

    def runtest(self) -> None:
        outcome = self.plugin.run(self.case)
        versions = ", ".join(map(" ".join, self.plugin.versions.items()))
        self.user_properties.append(("compat_status", outcome.status.value))
        self.user_properties.append(("compat_stack", f"{self.plugin.device} with {versions}"))
        summary = f"{outcome.status}: {outcome.detail}"
        if not outcome.status.ran:
            pytest.skip(summary)
        if outcome.status.is_red:
            expected = (
                entry
                for entry in known.shipped_defects()
                if entry.expects(self.plugin.versions, self.case, self.plugin.device)
            )
            reason = known.reason_for(expected, outcome.status, outcome.detail)
            if reason:
                pytest.xfail(f"known upstream defect: {reason}")  # returns under --runxfail
            pytest.fail(f"{summary}\n{outcome.traceback or ''}".strip(), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
