"""Decides what it means when a worker dies or hangs, and so cannot report an outcome itself.

Each function takes the worker's exit code, which is negative for a signal, and None if the worker
hung and had to be stopped. Windows ends a process with a status code in place of a signal.
"""

import signal
from dataclasses import replace

from compat_harness.cells import Outcome, Status

_SENT_FROM_OUTSIDE = ("SIGINT", "SIGTERM", "SIGHUP")
_CRASHES = ("SIGSEGV", "SIGABRT", "SIGFPE")
# These get the name of the matching signal, so that one crash reads the same on every system.
_WINDOWS_SIGNALS = {
    0xC0000005: "SIGSEGV",  # an access violation
    0xC00000FD: "SIGSEGV",  # a stack overflow
    0xC0000409: "SIGABRT",  # abort(), and other ways to fail fast
    0xC0000374: "SIGABRT",  # a corrupt heap
    0xC0000094: "SIGFPE",  # an integer divided by zero
    0xC000001D: "SIGILL",
    0xC000013A: "SIGINT",  # Ctrl-C, or a closed console
}
_WINDOWS_ERRORS = range(0xC0000000, 0xD0000000)  # which are always written in hexadecimal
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
    if code in _WINDOWS_ERRORS:
        return _WINDOWS_SIGNALS.get(code, f"exit code 0x{code:X}")
    return f"exit code {code}"
