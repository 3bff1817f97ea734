"""Says whether two wrong answers are wrong by about as much, and so may have the same cause.

A mismatch's size is the largest difference that its check found. One defect gives nearly the same
size on every release and machine, since the weights and inputs are fixed.
"""

from __future__ import annotations

_LARGEST_RATIO = 1.5


def are_alike(size: float, other: float, tolerance: float | None) -> bool:
    """Say whether two sizes are about the same. `tolerance` is what rounding alone could add."""
    smaller, larger = sorted([size, other])
    return larger <= smaller * _LARGEST_RATIO + (tolerance or 0.0)
