"""Decides whose fault an exception is."""

from __future__ import annotations

import errno
import traceback
from pathlib import Path
from typing import Iterator

from compat_harness.cells import DAMAGED_BYTECODE, Outcome, Status, Stop

_HARNESS = str(Path(__file__).parent)
_PASS_THROUGH = ("__torch_function__", "passing_through")
_MACHINE_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM}
_MACHINE_MESSAGES = ("out of memory", "can't allocate memory", "no space left on device")
_TRACEBACK_LIMIT = 6000


def first_sentence(message: str) -> str:
    return " ".join(message.split()).split(". ")[0].rstrip(".")


def outcome_of(error: BaseException) -> Outcome:
    causes = list(_causes(error))
    if stop := next((each for each in causes if isinstance(each, Stop)), None):
        return stop.outcome
    # transformers wraps a failed lazy import in an error that says nothing about it.
    root = causes[-1]
    detail = f"{type(root).__name__}: {' '.join(str(root).split())}"[:300]
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    status = Status.ERROR
    if any(map(_is_the_machines, causes)):
        status, detail = Status.NOT_RUN, f"this machine ran out of room: {detail}"
    elif "_compile_bytecode" in text and isinstance(root, (EOFError, ValueError, TypeError)):
        status, detail = Status.NOT_RUN, DAMAGED_BYTECODE
    elif "InvalidCxxCompiler" in text:
        status, detail = Status.NOT_RUN, "torch.compile needs a C++ compiler, and none was found"
    elif _is_the_harnesses(error):
        status, detail = Status.NOT_RUN, f"the harness does not fit this release: {detail}"
    return Outcome(status, detail, traceback=text[-_TRACEBACK_LIMIT:])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _is_the_machines(error: BaseException) -> bool:
    return (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) in _MACHINE_ERRNOS
        or any(message in str(error).lower() for message in _MACHINE_MESSAGES)
    )


def _is_the_harnesses(error: BaseException) -> bool:
    """Raised in our own frame: we made a call that this release does not have."""
    if isinstance(error, RuntimeError):  # torch's own, which a GPU raises at a later call
        return False
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name not in _PASS_THROUGH]
    return bool(frames) and frames[-1].filename.startswith(_HARNESS)
