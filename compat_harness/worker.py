"""Runs a job's cases one after another, and writes each outcome to the journal."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from compat_harness import stack
from compat_harness.cells import Case
from compat_harness.failures import outcome_of
from compat_harness.families import Family
from compat_harness.journal import Journal
from compat_harness.runner import Runner


def main(job: dict[str, Any]) -> None:
    _watch_over_process()
    gc.disable()
    journal = Journal(Path(job["journal"]))
    cases = [Case(**case) for case in job["cases"]]
    families = {name: Family(name, Path(folder)) for name, folder in job["folders"].items()}
    runner = Runner(families, job["eager_crashes"], journal.eager_reference)
    try:
        _start(job, runner, journal)
    except Exception as error:
        outcome = outcome_of(error)
        print(outcome.traceback or outcome.detail)
        for case in cases:
            journal.finish(case, outcome)
        return
    # Imports leave a million objects that never die. accelerate and from_pretrained ask for full
    # collections, which would walk them all, and take longer than the checks.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    if job["project"]:
        from compat_harness.plugin import project

        project.run(job["project"], runner, cases, journal)
        return
    for case in cases:
        modules = len(sys.modules)
        journal.start(case)
        outcome = runner.run(case)
        journal.finish(case, outcome)
        print(f"{case}: {outcome.status}: {outcome.detail}\n{outcome.traceback or ''}".strip())
        stack.touch(runner.device)  # if this raises, the rest get a fresh process
        if len(sys.modules) > modules:
            gc.collect()
            gc.freeze()
    os._exit(0)  # nothing is left to save, and taking torch apart costs a second


def _start(job: dict[str, Any], runner: Runner, journal: Journal) -> None:
    if job["flash_folder"]:
        sys.path.append(job["flash_folder"])
    if job["emulate"]:
        from compat_harness.emulator import setup

        setup.install()
    stack.verify_pins(job["pins"], runner.versions)
    from compat_harness import adapters

    if job["emulate"]:
        adapters.allow_flash_attn_without_gpu()
    if job["folders"]:
        importlib.import_module("compat_harness.checks")
    journal.ready(stack.describe(runner.device, runner.versions))
    stack.touch(runner.device)


def _watch_over_process() -> None:
    """With copies of the streams, since pytest redirects the originals."""
    log = os.dup(sys.stderr.fileno())
    faulthandler.enable(log)
    if sys.platform != "win32":
        faulthandler.register(signal.SIGTERM, log, chain=True)
    threading.Thread(target=_exit_with_parent, args=[os.dup(0)], daemon=True).start()


def _exit_with_parent(stdin: int) -> None:
    """The supervisor holds our stdin open, and never writes to it."""
    os.read(stdin, 1)
    os._exit(1)
