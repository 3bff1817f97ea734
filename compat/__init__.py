"""Finds which torch, transformers and accelerate releases give right answers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from compat.errors import CompatError

if TYPE_CHECKING:
    from collections.abc import Iterable

    from compat.doctor.model import Recommendation

__version__ = "0.1.0"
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
    """The attention path and dtype for this process's environment as it is; None if none works.

    `device` is a CUDA index or "cpu". With no GPU, the answer is for the CPU.
    """
    from compat.doctor import request

    return request.recommend(
        request.workload(model, dtype, head_dim, features, train=train), device
    )


def add_sessions(matrix: str | None = None, *, out: str = "compat-results") -> None:
    """In a noxfile: add one session, tagged `sweep`, for each environment of a matrix."""
    from compat.sweep.run.registration import add_matrix_sessions

    add_matrix_sessions(matrix, out)
