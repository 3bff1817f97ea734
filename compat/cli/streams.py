"""Keeps a closed pipe, or an encoding that lacks a character, from stopping a command.

Under `compat run 2>&1 | head -1` nobody reads the output after its first line. The sweep must
still finish, save its results, and exit with the code that they call for.
"""

import io
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _ForgivingFile(io.FileIO):
    """A file that drops what it cannot write, if the error is of a kind that it forgives."""

    def __init__(self, descriptor: int, forgiven: type[OSError]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._forgiven = forgiven

    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data)
        except self._forgiven:
            return memoryview(data).nbytes


def make_forgiving() -> None:
    """Replace stdout and stderr with streams that outlive their reader."""
    # An answer that is lost to a full disk is an error, since somebody wanted it. Progress is not.
    sys.stdout = _forgiving(sys.stdout, BrokenPipeError)
    sys.stderr = _forgiving(sys.stderr, OSError)


def _forgiving(stream: TextIO, forgiven: type[OSError]) -> TextIO:
    """Return a stream like this one, which escapes characters and forgives these errors."""
    if not isinstance(stream, io.TextIOWrapper):  # it is None after `>&-`
        return stream
    stream.reconfigure(errors="backslashreplace")
    if stream.isatty():  # no pipe, and on Windows no plain file either
        return stream
    file = io.BufferedWriter(_ForgivingFile(stream.fileno(), forgiven))
    return io.TextIOWrapper(file, stream.encoding, stream.errors, line_buffering=True)
