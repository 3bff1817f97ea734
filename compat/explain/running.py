"""Runs the command of `compat explain -- COMMAND`, and keeps the end of what it prints."""

import os
import shutil
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TextIO

from compat.errors import InputError
from compat.files import decoded_output
from compat.machine import interpreter

_CHUNK_BYTES = 8192
_MOST_CHUNKS = 4096  # that are kept of each stream
_SIGNAL_BASE = 128  # a shell reports a death by signal N as this plus N


def run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    """Run a command, and pass its output through. The result's stdout ends with its stderr."""
    # Python holds back what it prints to a pipe, so the output would come late and out of order.
    variables = {"PYTHONUNBUFFERED": "1", **os.environ}
    try:
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=variables
        )
    except OSError as error:
        raise InputError(f"{command[0]}: cannot be run: {error.strerror}") from None
    kept: list[deque[bytes]] = [deque(maxlen=_MOST_CHUNKS), deque(maxlen=_MOST_CHUNKS)]
    streams = zip((process.stdout, process.stderr), (sys.stdout, sys.stderr), kept, strict=True)
    copiers = [threading.Thread(target=_copy, args=stream, daemon=True) for stream in streams]
    for copier in copiers:
        copier.start()
    while process.returncode is None:
        with suppress(KeyboardInterrupt):  # the command got it too, and decides what it means
            process.wait()
    for copier in copiers:
        copier.join(timeout=2)  # a process that the command left behind may hold the pipe open
    code = process.returncode
    log = "\n".join(decoded_output(b"".join(list(chunks))) for chunks in kept)
    return subprocess.CompletedProcess(command, code if code >= 0 else _SIGNAL_BASE - code, log)


def _copy(source: IO[bytes], target: TextIO, kept: deque[bytes]) -> None:
    while chunk := os.read(source.fileno(), _CHUNK_BYTES):
        kept.append(chunk)
        target.buffer.write(chunk)
        target.buffer.flush()


def python_of(command: Sequence[str]) -> Path:
    """Return the Python that a command most likely runs: itself, its neighbour, or the shell's."""
    program = Path(shutil.which(command[0]) or command[0])
    if program.name.lower().startswith("python"):
        return program
    prefix = program.parent.parent
    is_in_environment = (prefix / "pyvenv.cfg").exists() or (prefix / "conda-meta").exists()
    return interpreter.python_in(prefix) if is_in_environment else interpreter.users_python()
