"""Defines the diagnosis: the answer that `compat explain` gives for one failure in a log.

A *rule* in `rules/` makes one when its pattern matches the log. The *release history* is the source
of a library's past releases. A `Fix` holds packages to install and words of advice, and an
`Installer` decides whether its command uses pip or uv.
"""

from dataclasses import dataclass
from typing import Literal

from compat.doctor.fix import PIP_ON_PATH, Fix, Installer

# "high": the message or the release history settles the cause.
# "medium": part of it was guessed, or the evidence is a warning beside another error.
# "low": it is only a lead.
Confidence = Literal["high", "medium", "low"]

# The culprit of a failure that is no compatibility problem, such as running out of memory.
NOBODY = "none"


@dataclass(frozen=True)
class Diagnosis:
    """Why something failed, who is to blame, and what to do about it.

    Attributes:
        code: The kind of failure, as a stable name for scripts, such as "symbol-removed".
        culprit: The distribution to move, or "gpu", "driver" or `NOBODY`.
        confidence: How sure the rule is.
        cause: What went wrong, in whole sentences.
        remedy: What to install or to change.
        installer: How the environment that failed installs packages.
    """

    code: str
    culprit: str
    confidence: Confidence
    cause: str
    remedy: Fix
    installer: Installer = PIP_ON_PATH

    @property
    def is_incompatibility(self) -> bool:
        """Say whether a package, the GPU or the driver is to blame."""
        return self.culprit != NOBODY

    @property
    def command(self) -> str:
        """Return the remedy's command, or "" if it has only words."""
        return self.remedy.command(self.installer)

    @property
    def fix(self) -> str:
        """Return the whole remedy as text: its command, then its words."""
        return self.remedy.text(self.installer)
