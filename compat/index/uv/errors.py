"""The ways in which uv fails, read from its messages."""

import re

from compat.errors import CompatError, UnavailableError

# An index that is down or forbidden also makes uv say "No solution found".
_INDEX_DOWN = re.compile(
    r"network was disabled|could not be queried|needs to be downloaded|forbidden|unauthorized",
    re.IGNORECASE,
)
_NOT_ON_INDEX = re.compile(
    r"not found in the|there is no version of|there are no versions of|invalid package format",
    re.IGNORECASE,
)
# A package with its extras or marker, and then a range, as in "fsspec[http]>=2023".
_WITH_RANGE = re.compile(r"(?<![\w.-])([a-z0-9][\w.-]*)(?:\[[^\]]*\]|\{[^}]*\})?[<>=!~]=?\d")
_WITHOUT_WHEELS = re.compile(r"Wheels are required for `([\w.-]+)`")
_WITH_REQUIREMENTS = re.compile(r"([\w.-]+)[=<>]\S*\s+depends?\s+on")
_LONGEST_MESSAGE = 600


class NoSolutionError(CompatError):
    """The index answered, and no set of its releases meets the requirements.

    Attributes:
        reason: uv's account of why.
        packages: Those whose versions that account names.
        without_wheels: Those of which only a build could tell the requirements.
        needs_another_python: Whether a release that is wanted rules this Python out.
        lacks_wheels: Whether a want of wheels, for this Python or any, has a part in it.
    """

    def __init__(self, text: str) -> None:
        self.reason = (text.partition("dependencies: ")[2] or text)[:_LONGEST_MESSAGE]
        super().__init__(self.reason)
        self.packages = frozenset(_WITH_RANGE.findall(text))
        # A package whose requirements uv has read has wheels, if not for every release.
        unbuilt = {*_WITHOUT_WHEELS.findall(text)} - {*_WITH_REQUIREMENTS.findall(text)}
        self.without_wheels = frozenset(unbuilt)
        self.needs_another_python = bool(re.search(r"(requires|depends on) Python", text))
        self.lacks_wheels = bool(re.search(r"wheels?\b", text, re.IGNORECASE))


class UnresolvableError(NoSolutionError):
    """The releases exist, and cannot be installed together. That is a finding about them."""


class NotOnIndexError(NoSolutionError, UnavailableError):
    """The index lacks a package or a release, which says nothing of how it would fit."""


def error_in(output: str) -> CompatError:
    """Return the error that a failed command's output amounts to."""
    start = max(output.find("error:"), 0)  # progress lines come before the error
    text = " ".join(output[start:].split()).removeprefix("error: ").replace(" cause: ", ": ")
    if "No solution found" in text and not _INDEX_DOWN.search(text):
        return NotOnIndexError(text) if _NOT_ON_INDEX.search(text) else UnresolvableError(text)
    if "Failed to build" in text:
        hint = "see the log; if it has no wheel for this Python, change [install] python"
        return UnavailableError(f"{text.partition(': ')[0]}: {hint}")
    return UnavailableError(text[:_LONGEST_MESSAGE])
