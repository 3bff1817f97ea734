"""Lets a process end when its parent does, however the parent dies.

The parent holds the child's stdin open and writes nothing more to it. So a read from that pipe
returns only once the parent is gone.
"""

from __future__ import annotations

import os
import threading
from typing import Callable

_STDIN = 0


def when_parent_ends(action: Callable[[], None]) -> None:
    """Call `action`, on another thread, as soon as the parent has ended."""
    pipe = os.dup(_STDIN)
    # Nothing else may use the pipe. On Windows, whatever touches a pipe that is being read blocks:
    # importing numpy does, and so does a child that inherits it.
    # The copy is not inherited, and `dup2` also replaces Windows' standard input handle.
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, _STDIN)
    os.close(nothing)

    def wait_for_parent() -> None:
        os.read(pipe, 1)
        action()

    threading.Thread(target=wait_for_parent, daemon=True).start()
