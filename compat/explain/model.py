"""What `explain` answers."""

from dataclasses import dataclass
from typing import Literal

Confidence = Literal["high", "medium", "low"]
NOBODY = "none"


@dataclass(frozen=True)
class Diagnosis:
    """`culprit` is a distribution, `gpu`, `driver`, or `none` if this is no compatibility fault."""

    code: str
    culprit: str
    confidence: Confidence
    cause: str
    advice: str
    command: str = ""

    @property
    def fix(self) -> str:
        return "\n".join(filter(None, [self.command, self.advice]))


def install(*requirements: str) -> str:
    flags = " --no-build-isolation" * any(each.startswith("flash-attn") for each in requirements)
    return "pip install " + " ".join(f'"{each}"' for each in requirements) + flags
