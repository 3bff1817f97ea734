"""Records the calls of a stage under the first release, and replays them under the second.

A stage supplies a function that observes, and one that words how two observations differ.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, Callable, Mapping, Optional, Sequence

from compat_harness.cells import Status
from compat_harness.diff.protocol import Event, Stage, StageResult, StageStatus
from compat_harness.failures import outcome_of

Observe = Callable[[Any], Any]
Differ = Callable[[Any, Any], Optional[str]]

_MOST_EXAMPLES = 2
# What transformers asks for only when a model needs it, by the name to install and the name to
# import. No other name is taken from an error, since a model's own files can word one.
_OPTIONAL_PACKAGES = {
    "timm": "timm",
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "pillow": "PIL",
    "sentencepiece": "sentencepiece",
    "protobuf": "google",
    "tiktoken": "tiktoken",
    "sacremoses": "sacremoses",
    "accelerate": "accelerate",
    "einops": "einops",
    "scipy": "scipy",
    "librosa": "librosa",
    "num2words": "num2words",
}


class StopJob(BaseException):
    """Ends the job with one event. It is no `Exception`, so that no probe takes it for a result."""

    def __init__(self, event: Event, text: str) -> None:
        super().__init__(text)
        self.event = event
        self.text = text


class NoEvidenceError(Exception):
    """A call returned, but nothing that can be compared."""


@dataclass(frozen=True)
class Raised:
    """An exception that a call raised, in place of its result."""

    message: str
    is_ours: bool = False  # this machine or the harness is at fault, and not the release

    def as_result(self, stage: Stage, action: str) -> StageResult:
        """Return the result for an action that worked when it was recorded."""
        if self.is_ours:
            return StageResult(stage, StageStatus.NOT_RUN, self.message)
        return StageResult(stage, StageStatus.CHANGED, f"{action} raises {self.message}")


@dataclass(frozen=True)
class Probe:
    """One call of a stage: what it was given, and what was seen under the first release."""

    label: str
    given: Any
    # Whether the stage is incomplete without it. A model need not accept every sample that we ship.
    required: bool = False
    seen: Any = None  # the recorded observation, or a `Raised`
    source: str = ""  # the label of the sample, if the processor made the model's inputs from it

    @property
    def worked(self) -> bool:
        """Say whether the first release gave something to compare with."""
        return not isinstance(self.seen, Raised)


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return what the function returns, or else a `Raised`."""
    try:
        return function(*arguments)
    except NoEvidenceError as error:
        return Raised(str(error))
    except Exception as error:
        package = _missing_package(error)
        if package:
            raise StopJob(Event.NEEDS, package) from error
        outcome = outcome_of(error)
        return Raised(outcome.detail, is_ours=outcome.status is not Status.ERROR)


def _missing_package(error: Exception) -> str | None:
    message = f"{error} {error.__cause__ or ''}"
    if not isinstance(error, ImportError) and "install" not in message:
        return None
    for package, module in _OPTIONAL_PACKAGES.items():
        is_named = re.search(rf"\b{package}\b|'{module}'", message, re.IGNORECASE)
        if is_named and find_spec(module) is None:
            return package
    return None


def record(probes: Sequence[Probe], observe: Observe) -> list[Probe]:
    """Return the probes with what is seen for each."""
    return [replace(probe, seen=attempt(observe, probe.given)) for probe in probes]


def judge(stage: Stage, probes: Sequence[Probe], observe: Observe, differ: Differ) -> StageResult:
    """Replay the probes, and return the stage's result."""
    usable = [probe for probe in probes if probe.worked]
    gaps = [
        f"{probe.label} gave nothing to compare with: {probe.seen.message}"
        for probe in probes
        if not probe.worked and (probe.required or not usable)
    ]
    differences = []
    for probe in usable:
        seen = attempt(observe, probe.given)
        if not isinstance(seen, Raised):
            difference = differ(probe.seen, seen)
        elif seen.is_ours:
            gaps.append(f"{probe.label}: {seen.message}")
            continue
        else:
            difference = f"now fails: {seen.message}"
        if difference:
            differences.append((probe.label, difference))

    if differences:
        detail = f"{_examples(differences)} ({len(differences)} of {len(usable)} calls differ)"
        return StageResult(stage, StageStatus.CHANGED, detail)
    if gaps or not usable:
        return StageResult(
            stage, StageStatus.NOT_RUN, gaps[0] if gaps else "no input suits this stage"
        )
    left_out = dict.fromkeys(probe.label for probe in probes if not probe.worked)
    detail = f"{len(usable)} of {len(probes)} calls agree"
    return StageResult(stage, StageStatus.SAME, detail, left_out=tuple(left_out))


def _examples(differences: Sequence[tuple[str, str]]) -> str:
    """Word the first difference of each kind, so that a harmless one cannot hide a grave one."""
    by_kind: dict[str, str] = {}
    for label, difference in differences:
        opening_words = re.split(r"[^a-z_ ]", difference)[0]
        kind = "numbers" if "moved by" in difference else opening_words
        by_kind.setdefault(kind, f"{label}: {difference}")
    return "; ".join(list(by_kind.values())[:_MOST_EXAMPLES])


def restores(probes: Sequence[Probe], prepare: Callable[[], Observe], differ: Differ) -> bool:
    """Say whether a remedy, which `prepare` applies, brings back all that was recorded."""
    try:
        observe = prepare()
        usable = [probe for probe in probes if probe.worked]
        return not any(differ(probe.seen, observe(probe.given)) for probe in usable)
    except Exception:  # most remedies suit only some releases
        return False


def as_arguments(arguments: Mapping[str, Any]) -> str:
    """Return keyword arguments as they are written in a call."""
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())
