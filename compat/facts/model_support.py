"""Which transformers releases know a model type, and which attention paths they allow it."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from compat_harness.versions import release

TABLE = Path(__file__).with_suffix(".json")
FLAGS = ("sdpa", "flash", "flex")


@dataclass(frozen=True)
class Support:
    """A flag is None where the source does not settle it."""

    known: bool
    sdpa: bool | None = None
    flash: bool | None = None
    flex: bool | None = None


@cache
def _table() -> dict[str, Any]:
    return dict(json.loads(TABLE.read_bytes()))


def releases() -> list[str]:
    """The newest patch of each minor that was read, oldest first."""
    return list(_table()["releases"])


def support(model_type: str, transformers: str) -> Support | None:
    """None for a release older than the table, or a type that a newer release may have added."""
    wanted = release(transformers)[:2]
    changes: dict[str, list[bool | None] | None] = _table()["types"].get(model_type, {})
    if wanted < release(releases()[0])[:2]:
        return None
    flags = next((changes[m] for m in reversed(changes) if release(m) <= wanted), None)
    if flags is not None:
        return Support(True, *flags)
    return None if wanted > release(releases()[-1])[:2] else Support(False)


def types() -> list[str]:
    return list(_table()["types"])
