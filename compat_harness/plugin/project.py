"""Runs a job through pytest, so that a project's tests become cells and its hook applies."""

from __future__ import annotations

import os
from typing import Any, Generator

import pytest

from compat_harness import plugin
from compat_harness.cells import NO_TESTS, PROJECT_TESTS, Case, Outcome, Status
from compat_harness.failures import outcome_of
from compat_harness.journal import Journal
from compat_harness.plugin.items import BuiltInChecks, Check, Models
from compat_harness.runner import Runner


def run(settings: dict[str, Any], runner: Runner, cases: list[Case], journal: Journal) -> None:
    os.chdir(settings["folder"])
    models = Models(runner, [Case(**each) for each in settings["models"]])
    recorder = _Recorder(settings, cases, journal)
    arguments = [
        *("-p", "no:compat", "-p", "no:cacheprovider", "--rootdir", "."),
        # A project's usual options often need plugins, such as coverage, that are not here.
        *("-o", "addopts=", "--continue-on-collection-errors"),
        *settings["pytest_args"],
        *settings["tests"],
    ]
    checks = BuiltInChecks(runner, [case for case in cases if case != PROJECT_TESTS])
    code = pytest.main(arguments, plugins=[plugin, models, checks, recorder])
    if not recorder.collected:
        recorder.fail_all(Outcome(Status.NOT_RUN, f"pytest did not start: exit code {int(code)}"))


class _Recorder:
    def __init__(self, settings: dict[str, Any], cases: list[Case], journal: Journal) -> None:
        self.collected = False
        self._settings, self._cases, self._journal = settings, cases, journal
        self._finished = set(journal.read().outcomes)
        self._broken_files: dict[Case, Outcome] = {}
        self._outcome: Outcome | None = None

    def fail_all(self, outcome: Outcome) -> None:
        self.collected = True
        for case in self._cases:
            self._journal.finish(case, outcome)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self) -> Generator[None, Any, None]:
        if raised := (yield).excinfo:
            self.fail_all(outcome_of(raised[1].__cause__ or raised[1]))

    def pytest_ignore_collect(self) -> bool | None:
        return None if self._settings["tests"] else True

    def pytest_exception_interact(self, node: Any, call: pytest.CallInfo[Any]) -> None:
        if isinstance(node, pytest.Collector) and call.excinfo:
            self._broken_files[Case("", "", "", node.nodeid)] = outcome_of(call.excinfo.value)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self.collected = True
        only, plain = self._settings["only"], self._settings["plain_tests"]

        def wanted(case: Case) -> bool:
            # A file that cannot be collected stands for the tests in it.
            asked = only is None or any(f"{name}::".startswith(f"{case.check}::") for name in only)
            asked = asked or any(case.check.startswith(f"{name}::") for name in only)
            return (plain or bool(case.family)) and asked

        own = [_case_of(item) for item in items if not isinstance(item, Check)]
        tests = [case for case in [*self._broken_files, *own] if wanted(case)]
        self._journal.collected(tests)
        for case in self._broken_files.keys() & tests:
            self._journal.finish(case, self._broken_files[case])
        if PROJECT_TESTS in self._cases:
            found = Outcome(Status.PASS, "") if own or self._broken_files else None
            self._journal.finish(PROJECT_TESTS, found or Outcome(Status.NOT_RUN, NO_TESTS))
        pending = {*self._cases, *tests} - self._finished
        items[:] = [item for item in items if _case_of(item) in pending]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._outcome = None
        self._journal.start(_case_of(item))
        yield
        outcome = item.outcome if isinstance(item, Check) and item.outcome else self._outcome
        self._journal.finish(
            _case_of(item), outcome or Outcome(Status.NOT_RUN, "it was not called")
        )

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[Any]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if self._outcome and self._outcome.status.is_red:
            return
        error = call.excinfo.value if call.excinfo else None
        if report.skipped:
            reason = str(getattr(report, "wasxfail", "") or error)
            not_run = reason.startswith(f"{Status.NOT_RUN}:")
            self._outcome = Outcome(
                Status.NOT_RUN if not_run else Status.UNSUPPORTED, f"skipped: {reason}"
            )
        elif report.failed:
            self._outcome = _failure(error, str(report.longrepr))
        elif report.when == "call":
            self._outcome = Outcome(Status.PASS, "the test passed")


def _case_of(item: pytest.Item) -> Case:
    if isinstance(item, Check):
        return item.case
    model = getattr(getattr(item, "callspec", None), "params", {}).get("compat_case")
    if isinstance(model, Case):
        return Case(model.family, model.attention, model.dtype, item.nodeid)
    return Case("", "", "", item.nodeid)


def _failure(error: BaseException | None, text: str) -> Outcome:
    if error is None or isinstance(error, (AssertionError, pytest.fail.Exception)):
        detail = " ".join(str(error or text).split())[:300] or "an assertion failed"
        return Outcome(Status.MISMATCH, detail, traceback=text[-6000:])
    return outcome_of(error)
