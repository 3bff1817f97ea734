"""Finds which torch, transformers and accelerate releases give right answers.

This module is the whole public Python API. Its functions import what they need when they are
called, so that `import compat` stays quick.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from compat.errors import CompatError

if TYPE_CHECKING:
    from collections.abc import Iterable

    from compat.doctor.model import Recommendation

__version__ = "0.2.0"
__all__ = ["CompatError", "__version__", "add_sessions", "recommend"]


def recommend(
    model: object = None,
    *,
    dtype: object = None,
    head_dim: int | None = None,
    features: Iterable[str] = (),
    train: bool = False,
    device: int | str = 0,
) -> Recommendation | None:
    """Return the attention path and dtype to use in this environment, or None if none works.

    `device` is a CUDA index or "cpu". With no GPU, the answer is for the CPU.
    """
    from compat.doctor import request

    workload = request.workload(model, dtype, head_dim, features, train=train)
    return request.recommend(workload, device)


def add_sessions(matrix: str | None = None, *, out: str = "compat-results") -> None:
    """Add one nox session, tagged `sweep`, for each environment of a matrix. For a noxfile."""
    from pathlib import Path

    from compat.cli import nox_sessions

    nox_sessions.add_sessions(matrix, Path(out))
