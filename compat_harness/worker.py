"""The process in which a sweep's cells run.

It imports the packages under test once, runs its job's cases one after another, and writes each
outcome to the journal. compat's supervisor watches that journal, and starts a new worker for the
remaining cases if this one dies or hangs.
"""

from __future__ import annotations

import faulthandler
import gc
import importlib
import io
import os
import signal
import sys
from pathlib import Path
from typing import Any

from compat_harness import lifeline, privacy, stack
from compat_harness.cells import PROCESS_END, Case
from compat_harness.failures import outcome_of
from compat_harness.families import Family
from compat_harness.jobs import WorkerJob
from compat_harness.journal import Journal
from compat_harness.runner import Runner

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def main(document: dict[str, Any]) -> None:
    """Run the job that the launcher read."""
    _log_stack_on_death()
    _log_in_utf8()
    lifeline.when_parent_ends(lambda: os._exit(1))
    job = WorkerJob.from_json(document)
    privacy.remember(job.private_settings)
    journal = Journal(Path(job.journal))
    families = {name: Family(name, Path(folder)) for name, folder in job.folders.items()}

    def announce_eager(entered: bool) -> None:
        if not entered:  # while the journal still shows that eager is to blame, and not the cell
            stack.restart_if_device_is_broken(runner.device)
        journal.eager_reference(entered)

    runner: Runner = Runner(families, job.eager_crashes, announce_eager)

    gc.disable()
    try:
        _import_packages(job, runner, journal)
    except Exception as error:
        outcome = outcome_of(error)
        print(outcome.traceback or outcome.detail)
        for case in job.cases:
            journal.finish(case, outcome)
        return
    # Imports leave a million objects that never die. accelerate and from_pretrained ask for full
    # collections, which would walk them all, and take longer than the checks.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()

    if job.project:
        from compat_harness.plugin import project

        project.run(job, runner, journal)
        return
    for case in job.cases:
        _run_case(case, runner, journal)
    journal.start(PROCESS_END)  # a release may yet crash or hang as Python shuts down


def _import_packages(job: WorkerJob, runner: Runner, journal: Journal) -> None:
    """Import the packages under test, and make sure that they are the right ones and work."""
    if job.flash_folder:
        sys.path.append(job.flash_folder)
    if job.emulate:  # before transformers, which looks for flash-attn as it is imported
        from compat_harness.emulator import setup

        setup.install()
    stack.verify_pins(job.pins, runner.versions)

    from compat_harness.measure import adapters

    if job.emulate:
        adapters.allow_flash_attn_without_gpu()
    if job.folders:
        importlib.import_module("compat_harness.measure.bench")
    journal.ready(stack.describe(runner.device, runner.versions))
    stack.require_working_device(runner.device)


def _run_case(case: Case, runner: Runner, journal: Journal) -> None:
    """Run one built-in check, and report its outcome."""
    modules_before = len(sys.modules)
    journal.start(case)
    outcome = runner.run(case)
    journal.finish(case, outcome)
    print(f"{case}: {outcome.status}: {outcome.detail}\n{outcome.traceback or ''}".strip())
    stack.restart_if_device_is_broken(runner.device)
    if len(sys.modules) > modules_before:  # hide the lazy imports from the collector too
        gc.collect()
        gc.freeze()


def _log_in_utf8() -> None:
    """Let any text be printed. On Windows, a pipe gets a code page that lacks most characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _log_stack_on_death() -> None:
    """Have Python print where it was on a crash, and when the supervisor ends a hang."""
    log = os.dup(sys.stderr.fileno())  # a copy, because pytest redirects the original
    faulthandler.enable(log)
    if sys.platform != "win32":
        faulthandler.register(signal.SIGTERM, log, chain=True)
