"""Finds which torch, transformers and accelerate releases give right answers."""

from __future__ import annotations

__version__ = "0.1.0"
__all__ = ["__version__", "add_sessions"]


def add_sessions(matrix: str | None = None, *, out: str = "compat-results") -> None:
    """In a noxfile: add one session, tagged `sweep`, for each environment of a matrix."""
    from compat.sweep.sessions import add_matrix_sessions

    add_matrix_sessions(matrix, out)
