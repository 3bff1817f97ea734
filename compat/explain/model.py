"""Defines the answer that `compat explain` gives for one failure in a log."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from compat.advice.fix import PIP_ON_PATH, Fix, InstallStyle

# "high": the versions or the release history agree with it, or the cause is plain and no version.
# "medium": nothing confirms it, part was guessed, or it rests on a warning beside another error.
# "low": it is only a lead.
Confidence = Literal["high", "medium", "low"]

# The culprit of a failure that is no compatibility problem, such as running out of memory.
NOBODY = "none"


class LogVerdict(str, Enum):
    """The answer for a whole log. The values appear in the JSON."""

    INCOMPATIBLE = "incompatible"
    NOT_COMPATIBILITY = "not-compatibility"  # the cause is recognised, and is something else
    UNKNOWN = "unknown"  # there is at most a lead


@dataclass(frozen=True)
class Diagnosis:
    """Why something failed, who is to blame, and what to do about it."""

    code: str  # the kind of failure, as a stable name for scripts, such as "symbol-removed"
    # The distribution whose release does not fit, or "python", "gpu", "driver" or `NOBODY`.
    culprit: str
    confidence: Confidence
    cause: str  # what went wrong, in whole sentences
    remedy: Fix  # What to install or to change. Of two ways out, this is the smaller move.
    alternative: Fix | None = None  # the other way out, which moves the package on the other side
    installer: InstallStyle = PIP_ON_PATH  # how the environment that failed installs packages
    # Whether the resolver accepted the remedy together with the other packages. None if it was not
    # asked.
    resolves: bool | None = None

    @property
    def is_incompatibility(self) -> bool:
        """Say whether a package, Python, the GPU or the driver is to blame."""
        return self.culprit != NOBODY

    @property
    def command(self) -> str:
        """Return the remedy's command, or "" if it has only words."""
        return self.remedy.command(self.installer)

    @property
    def fix(self) -> str:
        """Return both ways out as text: each one's command, then its words."""
        text = self.remedy.text(self.installer)
        if self.alternative is None:
            return text
        return f"{text}\nOr: {self.alternative.text(self.installer)}"
