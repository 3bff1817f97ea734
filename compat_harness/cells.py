"""What a cell is, and what can come of running one."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Iterable

CHECKS = (
    "forward", "golden", "parity", "generate", "padding",
    "packing", "backward", "offload", "trainer",
)  # fmt: skip
NEEDS_ACCELERATE = frozenset({"offload", "trainer"})
USUAL_PATHS = ("eager", "sdpa")
FLASH_2 = "flash_attention_2"
FLASH_PACKAGES = {
    FLASH_2: "flash-attn",
    "flash_attention_3": "flash-attn-3",
    "flash_attention_4": "flash-attn-4",
}
ATTENTION_PATHS = (*USUAL_PATHS, "flex_attention", *FLASH_PACKAGES)
DTYPES = ("float32", "float16", "bfloat16")


def dtypes_for(attention: str, wanted: Iterable[str]) -> list[str]:
    """Flash kernels take no float32, so they get float16 unless a 16-bit type is asked for."""
    takes_any = attention not in FLASH_PACKAGES
    return [each for each in dict.fromkeys(wanted) if takes_any or each != "float32"] or ["float16"]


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


# Stands for a project's tests until they are collected, so that a failure before then has a cell.
PROJECT_TESTS = Case("", "", "", "the project's tests")
DAMAGED_BYTECODE = "a .pyc file of this environment is damaged"
NO_TESTS = "no test was collected"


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
