"""A place in a log that a rule matched, with all that is known around it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from compat.explain.log.parsing import Frame, Log
from compat.explain.model import Diagnosis
from compat.explain.timeline import Libraries
from compat.facts import table
from compat.machine.snapshot import Gpu, Snapshot

# They pass calls and failures along, and are seldom their origin.
_CARRIERS = re.compile(
    r"torch\.(nn\.modules\.module|utils\._contextlib|autograd|amp|_dynamo|_ops|distributed"
    r"|multiprocessing|nn\.parallel|utils\.checkpoint|_compile)|accelerate\.(hooks|utils\.operations)"
    r"|\w+\.utils\.(import_utils|generic|deprecation|_validators|_deprecation)|peft\.tuners\.tuners_utils"
)


def distribution_of(top: str) -> str:
    """Of an import name."""
    return str(table("libraries")["distributions"].get(top, top.replace("_", "-").lower()))


@dataclass(frozen=True)
class Clue:
    match: re.Match[str]
    log: Log
    snapshot: Snapshot
    libraries: Libraries

    @cached_property
    def stack(self) -> list[Frame]:
        return self.log.stack(self.match.start())

    @cached_property
    def callers(self) -> list[Frame]:
        """The frames that matter, the innermost first."""
        frames = (f for f in reversed(self.stack) if not re.search("importlib|runpy", f.path))
        frames = (each for each in frames if "__getattr" not in each.function)
        return [each for each in frames if not _CARRIERS.match(each.module)]

    @property
    def gpu(self) -> Gpu | None:
        return next(iter(self.snapshot.driver.gpus), None)

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.log.flat, re.IGNORECASE))

    def caller(self, besides: str = "") -> str:
        """Who made the failing call, in words."""
        frame = next((each for each in self.callers if not besides or each.top != besides), None)
        if frame and frame.is_remote_code:
            return "the model's remote code"
        return distribution_of(frame.top) if frame and frame.top else "the calling code"


@dataclass(frozen=True)
class Rule:
    """A `warning` rule also counts outside an exception's message, beside another exception."""

    pattern: str
    diagnose: Callable[[Clue], Diagnosis | None]
    warning: bool = False
