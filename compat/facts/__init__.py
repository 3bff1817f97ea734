"""What compat knows without looking at a machine: tables of facts, and pure rules over them.

Each table is a TOML file in this folder, with a header that explains its rows and gives their
sources. Most have a module of the same name that turns the rows into answers.
"""

import sys
from functools import cache
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

__all__ = ["table", "tomllib"]


@cache
def table(name: str) -> dict[str, Any]:
    """Return the contents of `NAME.toml` in this folder. All callers share it, so none edits it."""
    path = Path(__file__).parent / f"{name}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))
