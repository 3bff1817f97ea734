"""Decides what it means when a worker dies or hangs, and so cannot report an outcome itself.

Each function takes the worker's exit code, which is negative for a signal, and None if the worker
hung and had to be stopped.
"""

import signal
from dataclasses import replace

from compat_harness.cells import Outcome, Status

_SENT_FROM_OUTSIDE = ("SIGINT", "SIGTERM", "SIGHUP")
_CRASHES = ("SIGSEGV", "SIGABRT", "SIGFPE")
_HANG = "timeout"  # what a cell that hung has in place of an exception's type


def during_cell(code: int | None, timeout: float, *, has_real_weights: bool) -> Outcome:
    """Return the outcome of the cell that was running."""
    if code is None:
        detail = f"hung: no result within the timeout of {timeout:g} s"
        return Outcome(Status.ERROR, detail, exception=_HANG)
    ending = _name_of(code)
    if ending in _SENT_FROM_OUTSIDE:
        return Outcome(Status.NOT_RUN, f"stopped from outside by {ending}")
    if ending == "SIGKILL":
        # A tiny model that exhausts memory is a defect. Real weights may just not fit.
        detail = "killed by SIGKILL, which usually means out of memory"
        if has_real_weights:
            return Outcome(Status.NOT_RUN, detail)
        return Outcome(Status.ERROR, detail, exception=ending)
    return Outcome(Status.ERROR, f"crashed with {ending}", exception=ending)


def outside_cells(code: int | None, timeout: float) -> Outcome:
    """Return the outcome of a worker that ended badly after a cell, and not in one."""
    outcome = during_cell(code, timeout, has_real_weights=False)
    return replace(outcome, detail=f"after its last test: {outcome.detail}")


def before_first_cell(code: int | None, timeout: float) -> Outcome:
    """Return the outcome of every cell of a worker that never reached one."""
    if code is None:
        return Outcome(Status.NOT_RUN, f"the packages did not import within {timeout:g} s")
    ending = _name_of(code)
    if ending in _CRASHES:
        detail = f"crashed with {ending} while importing the packages"
        return Outcome(Status.ERROR, detail, exception=ending)
    return Outcome(Status.NOT_RUN, f"the harness ended with {ending} before its first check")


def _name_of(code: int) -> str:
    """Return "SIGSEGV" or the like for a signal, and otherwise "exit code N"."""
    if code < 0 and -code in set(signal.Signals):
        return signal.Signals(-code).name
    return f"exit code {code}"
