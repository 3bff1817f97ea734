"""Makes pytest items of the built-in checks, with ids such as `compat::golden[llama-sdpa-float32]`.

A red case fails, or is an expected failure if a known defect explains it. A case that did not run
is skipped.
"""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any, Generator, Iterator

import pytest

from compat_harness import known
from compat_harness.cells import Case, Outcome, Reason, Status
from compat_harness.checks import DEFAULT_CHECKS
from compat_harness.plugin.models import grid_from_options, id_of, models_of, wrap_of
from compat_harness.runner import Runner

_COULD_NOT_TELL = 3  # compat's exit code for "nothing failed, but not all was checked"


def checks_from_options(config: pytest.Config) -> BuiltInChecks:
    """Return the plugin that adds the checks which the `--compat-*` options ask for."""
    for package in ("torch", "transformers"):
        if not importlib.util.find_spec(package):
            raise pytest.UsageError(f"--compat needs {package}, which is not installed here")
    cases = grid_from_options(config).cases(config.getoption("compat_check") or DEFAULT_CHECKS)
    return BuiltInChecks(models_of(config).runner, cases)


class BuiltInChecks:
    """The pytest plugin that adds these cases to a run. `--compat` or a sweep registers it."""

    def __init__(self, runner: Runner, cases: list[Case], *, sets_exit_code: bool = True) -> None:
        self._sets_exit_code = sets_exit_code
        self.runner = runner
        self.cases = cases
        self._statuses: list[Status] = []
        self._measured_on = ""
        self._gpu_problem = ""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        """Add the checks beside the files that pytest found."""
        report = (yield).get_result()
        if isinstance(collector, pytest.Session):
            report.result.append(
                CheckCollector.from_parent(collector, name="compat", nodeid="compat", plugin=self)
            )

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note each check's status. It comes by report, since xdist runs checks elsewhere."""
        properties = dict(report.user_properties)
        if report.when == "call" and "compat_status" in properties:
            self._statuses.append(Status(properties["compat_status"]))
            self._measured_on = str(properties.get("compat_stack", self._measured_on))
            self._gpu_problem = str(properties.get("compat_gpu_problem", self._gpu_problem))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Say on which device and versions the checks ran, or that they did not."""
        if any(status.ran for status in self._statuses):
            terminalreporter.write_line(f"compat: measured on {self._measured_on}")
        if self._gpu_problem:
            terminalreporter.write_line(f"compat: {self._gpu_problem}")
        if self._could_not_tell():
            terminalreporter.write_line("compat: could not tell; -rs shows why checks were skipped")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Change the exit code if checks did not run. To pytest, a skip is a success."""
        succeeded = session.exitstatus == pytest.ExitCode.OK
        if self._sets_exit_code and succeeded and self._could_not_tell():
            session.exitstatus = _COULD_NOT_TELL

    def _could_not_tell(self) -> bool:
        all_skipped = bool(self._statuses) and not any(status.ran for status in self._statuses)
        return all_skipped or Status.NOT_RUN in self._statuses


class CheckCollector(pytest.Collector):
    """The node named `compat`, under which every check appears."""

    def __init__(self, *, plugin: BuiltInChecks, **options: Any) -> None:
        super().__init__(**options)
        self.plugin = plugin

    def collect(self) -> Iterator[pytest.Item]:
        """Yield one item for each case."""
        for case in self.plugin.cases:
            name = f"{case.check}[{id_of(case)}]"
            yield CheckItem.from_parent(self, name=name, runner=self.plugin.runner, case=case)


class CheckItem(pytest.Item):
    """One case of a built-in check. A sweep reads `outcome` once it has run."""

    def __init__(self, *, runner: Runner, case: Case, **options: Any) -> None:
        super().__init__(**options)
        self.runner = runner
        self.case = case
        self.outcome: Outcome | None = None

    def runtest(self) -> None:
        """Run the check, and put its outcome in pytest's terms."""
        outcome = self.outcome = self.runner.run(self.case, wrap_of(self.config))
        versions = ", ".join(f"{name} {version}" for name, version in self.runner.versions.items())
        self.user_properties.append(("compat_status", outcome.status.value))
        if outcome.reason is Reason.GPU_UNUSABLE:
            self.user_properties.append(("compat_gpu_problem", outcome.detail))
        else:
            self.user_properties.append(("compat_stack", f"{self.runner.device} with {versions}"))

        summary = f"{outcome.status}: {outcome.detail}"
        if not outcome.status.ran:
            pytest.skip(summary)
        if outcome.status.is_red:
            reason = self._known_defect(outcome)
            if reason:
                pytest.xfail(f"known upstream defect: {reason}")  # returns under --runxfail
            pytest.fail(f"{summary}\n{outcome.traceback or ''}".strip(), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        """Give pytest a place to show for this item, which is in no file."""
        return self.path, 0, self.name

    def _known_defect(self, outcome: Outcome) -> str | None:
        about_this_cell = [
            entry
            for entry in known.shipped_defects()
            if entry.expects(self.runner.versions, self.case, self.runner.device)
        ]
        defect = known.first_to_excuse(about_this_cell, self.case, outcome)
        return defect.reason if defect else None
