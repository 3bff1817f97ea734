"""Keeps the page's data small: each value is stored once, and only where it changes."""

import base64
import gzip
import json
from collections.abc import Collection, Iterable
from typing import Any


def packed(data: dict[str, Any]) -> str:
    """Return the data as gzipped JSON in base64, which makes a history's a tenth of the size."""
    compact = json.dumps(data, separators=(",", ":")).encode()
    return base64.b64encode(gzip.compress(compact, mtime=0)).decode()


class Values:
    """Distinct values, which the page's script finds by their numbers."""

    def __init__(self) -> None:
        self.stored: list[Any] = []
        self._numbers: dict[str, int] = {}

    def number_of(self, value: Any) -> int:
        """Store a value that JSON can hold, unless an equal one is there, and return its number."""
        number = self._numbers.setdefault(json.dumps(value), len(self.stored))
        if number == len(self.stored):
            self.stored.append(value)
        return number

    def by_release(self, values: Iterable[tuple[int, Any]]) -> int:
        """Store a value for each of some releases, oldest first. Each stands until the next."""
        changes: list[int] = []
        for release, value in values:
            number = self.number_of(value)
            if changes[-1:] != [number]:
                changes += [release, number]
        return self.number_of(changes)

    def set_of(self, releases: Collection[int]) -> int:
        """Store some releases, as the bits of a number."""
        return self.number_of(f"0x{sum(1 << release for release in set(releases)):x}")
