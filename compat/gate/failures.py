"""Says whether two red cells failed in the same way, and if they did not, what differs.

A *cell* is the result of one check on one model in one environment. It is *red* if it gave wrong
numbers (`mismatch`) or raised (`error`). When two runs are compared, an old failure is excused, and
`changes` asks here so that a new fault cannot hide behind it.

Failures are told apart by their status, their exception and how far off the numbers are. The
message does not count, since releases reword those freely.
"""

import math
import re

from compat.results.model import Cell
from compat_harness.cells import Status
from compat_harness.sizes import are_alike

_TIMEOUT = "timeout"
_PROCESS_ENDING = r"SIG[A-Z0-9]+|exit code -?\d+"
# Older results have no `exception`, but their `detail` opens with it.
_RAISED = re.compile(r"(_?[A-Z]\w*): ")
_CRASHED = re.compile(rf"(?:crashed with|killed by) ({_PROCESS_ENDING})")
_HUNG = "hung: "
# JSON has no infinity, so such a mismatch has no `difference`, and its `detail` ends like this.
_UNBOUNDED = "not finite, or of another shape"


def how_it_changed(before: Cell, after: Cell) -> str:
    """Return what differs between two failures, or "" if nothing that both record does."""
    old, new = _exception_of(before), _exception_of(after)
    if before.status is not after.status:
        return f"was {_with_exception(before)}, and is now {_with_exception(after)}"
    if old and new and old != new:
        return f"was {old}, and is now {new}"
    old_size, new_size = _size_of(before), _size_of(after)
    if old_size is None or new_size is None:
        return ""
    if are_alike(old_size, new_size, after.tolerance or before.tolerance):
        return ""
    return f"was off by {old_size:.3g}, and is now off by {new_size:.3g}"


def ended_its_worker(cell: Cell) -> bool:
    """Say whether a cell crashed or hung, so that the cells after it ran in a fresh process."""
    exception = _exception_of(cell) or ""
    return exception == _TIMEOUT or re.fullmatch(_PROCESS_ENDING, exception) is not None


def _exception_of(cell: Cell) -> str | None:
    """Return an error's exception type, signal or "timeout", if the results tell it."""
    if cell.exception or cell.status is not Status.ERROR:
        return cell.exception
    if cell.detail.startswith(_HUNG):
        return _TIMEOUT
    found = _RAISED.match(cell.detail) or _CRASHED.match(cell.detail)
    return found[1] if found else None


def _with_exception(cell: Cell) -> str:
    exception = _exception_of(cell)
    return f"{cell.status} ({exception})" if exception else str(cell.status)


def _size_of(cell: Cell) -> float | None:
    """Return how far off a mismatch was, if the results tell it."""
    if cell.difference is None:
        return math.inf if cell.detail.endswith(_UNBOUNDED) else None
    return cell.difference if math.isfinite(cell.difference) else math.inf
