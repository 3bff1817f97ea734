"""What a cell is, and what can come of running one."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

CHECKS = ("forward", "golden", "parity", "generate", "padding", "backward", "offload", "trainer")
NEEDS_ACCELERATE = frozenset({"offload", "trainer"})
ATTENTION_PATHS = ("eager", "sdpa")
DTYPES = ("float32", "float16", "bfloat16")


class Status(str, Enum):
    PASS = "pass"
    MISMATCH = "mismatch"
    ERROR = "error"
    UNSUPPORTED = "unsupported"
    UNRESOLVABLE = "unresolvable"
    NOT_RUN = "not-run"

    def __str__(self) -> str:
        return self.value

    @property
    def is_red(self) -> bool:
        return self in (Status.MISMATCH, Status.ERROR)

    @property
    def ran(self) -> bool:
        return self is Status.PASS or self.is_red


@dataclass(frozen=True)
class Case:
    """A cell before it has an environment or a result."""

    family: str
    attention: str
    dtype: str
    check: str

    def __str__(self) -> str:
        return f"{self.family} {self.attention} {self.dtype} {self.check}"


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str
    difference: float | None = None
    tolerance: float | None = None
    traceback: str | None = None


class Stop(Exception):
    """Ends a check early, with its outcome."""

    def __init__(self, status: Status, detail: str) -> None:
        super().__init__(detail)
        self.outcome = Outcome(status, detail)
