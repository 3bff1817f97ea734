"""The file through which every job of the harness reports to compat, one JSON object to a line.

Nothing in it is ever rewritten, so all that a process reported outlasts its crash. A pipe would not
do: a library may print to it, and a child that outlives the job may hold it open.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any


def append(path: Path, event: dict[str, Any]) -> None:
    """Add one event."""
    with path.open("a", encoding="utf-8") as file:
        # The newline comes first, so that a torn line cannot swallow the next event.
        file.write("\n" + json.dumps(event))


def read(path: Path, start: int = 0) -> tuple[list[dict[str, Any]], int]:
    """Return the events from a byte of the file on, and the byte at which the next will begin."""
    if not path.exists():
        return [], start
    events, position, end = [], start, start
    with path.open("rb") as file:
        file.seek(start)
        for line in file:
            position += len(line)
            try:
                events.append(json.loads(line))
            except ValueError:  # it is blank, a kill cut it short, or it is still being written
                continue
            end = position
    return events, end
