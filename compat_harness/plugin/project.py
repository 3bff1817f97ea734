"""Runs compat's checks and a project's own tests in one pytest session, for `compat run`."""

from __future__ import annotations

import os
import sys

import pytest

from compat_harness import plugin, stack
from compat_harness.cells import PROCESS_END, PROJECT_TESTS, Outcome, Status
from compat_harness.plugin.items import BuiltInChecks
from compat_harness.plugin.models import Models
from compat_harness.plugin.output import FilteredOutput
from compat_harness.plugin.recorder import Recorder
from compat_harness.runner import Runner
from compat_harness.workers.jobs import WorkerJob
from compat_harness.workers.journal import Journal

_PYTEST_OPTIONS = (
    *("-p", "no:compat"),  # an installed compat may be another version than this harness
    *("-p", "no:cacheprovider"),
    *("--rootdir", "."),
    *("-o", "addopts="),  # the project's usual options often need plugins that are not here
    "--continue-on-collection-errors",
)


def run(job: WorkerJob, runner: Runner, journal: Journal) -> None:
    """Run the planned cases and the project's tests in one pytest session."""
    project = job.project
    assert project is not None
    os.chdir(project.folder)
    recorder = Recorder(
        project, job.cases, journal, runner.device, stack.installed_folders(job.pins)
    )
    # `PROJECT_TESTS` is no check. It holds the place of the tests until they are collected.
    checks = [case for case in job.cases if case != PROJECT_TESTS]
    built_in = BuiltInChecks(runner, checks, sets_exit_code=False)
    output = sys.stdout = FilteredOutput(sys.stdout)
    exit_code = pytest.main(
        [*_PYTEST_OPTIONS, *project.pytest_args, *project.tests],
        plugins=[plugin, Models(runner, project.models), built_in, recorder, output],
    )
    if not recorder.has_reported:
        detail = f"pytest did not start: exit code {int(exit_code)}"
        recorder.finish_all(Outcome(Status.NOT_RUN, detail))
    elif recorder.has_run_tests and exit_code not in recorder.explained_exit_codes():
        # A plugin or a conftest.py failed the session, as a leak check or a coverage floor does.
        ending = f"exit code {int(exit_code)}"
        detail = f"pytest ended with {ending}, which no test accounts for"
        journal.finish(PROCESS_END, Outcome(Status.ERROR, detail, exception=ending))
