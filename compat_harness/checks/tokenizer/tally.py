"""Gathers exact comparisons, such as of token ids, into one outcome."""

from __future__ import annotations

from typing import Any

from compat_harness.cells import Outcome, Status
from compat_harness.failures import as_detail

_ITEMS_SHOWN = 6
_CHARACTERS_SHOWN = 24


class Tally:
    """Counts the comparisons that fail, and words the first."""

    def __init__(self) -> None:
        self._count = 0
        self._faults: list[str] = []

    def compare(self, subject: str, actual: Any, expected: Any) -> None:
        """Note whether two values are equal."""
        self._count += 1
        if actual != expected:
            self._faults.append(f"{subject}: {_contrast(actual, expected)}")

    def outcome(self, claim: str) -> Outcome:
        """Return a pass that makes the claim, or a mismatch whose size is the count of faults."""
        if not self._faults:
            return Outcome(Status.PASS, f"{claim}, in {self._count} comparisons")
        detail = f"{len(self._faults)} of {self._count} differ; {self._faults[0]}"
        return Outcome(Status.MISMATCH, as_detail(detail), float(len(self._faults)), 0.0)


def _contrast(actual: Any, expected: Any) -> str:
    """Show two values. Texts and lists are shown from where they part."""
    if type(actual) is not type(expected) or not isinstance(actual, (str, list)):
        return f"{actual!a}, not {expected!a}"
    start = 0
    while start < min(len(actual), len(expected)) and actual[start] == expected[start]:
        start += 1
    end = start + (_CHARACTERS_SHOWN if isinstance(actual, str) else _ITEMS_SHOWN)
    return f"from position {start}, {actual[start:end]!a}, not {expected[start:end]!a}"
