"""Turns comparisons of numbers into a cell's outcome."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Iterable

from compat_harness.cells import Outcome, Reason, Status


@dataclass(frozen=True)
class Distance:
    """How far two results that should be equal are apart, and how far they may be."""

    subject: str  # what was compared with what, in words
    difference: float  # infinite if a value is not finite, or the shapes differ
    tolerance: float

    @property
    def holds(self) -> bool:
        return self.difference <= self.tolerance


def verdict(comparisons: Iterable[Distance]) -> Outcome:
    """Return the outcome of a check that made these comparisons. The worst one speaks for all."""
    worst = max(comparisons, key=lambda comparison: (not comparison.holds, comparison.difference))
    if math.isinf(worst.difference):
        detail = f"{worst.subject}: not finite, or of another shape"
        return Outcome(Status.MISMATCH, detail, reason=Reason.NOT_FINITE)
    return Outcome(
        Status.PASS if worst.holds else Status.MISMATCH,
        f"{worst.subject}: off by {worst.difference:.2g}, tolerance {worst.tolerance:.2g}",
        difference=worst.difference,
        tolerance=worst.tolerance,
    )
