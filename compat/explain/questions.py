"""Defines the question that a rule puts to each release of a library."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from compat.wheels.archive import whole_word
from compat.wheels.needs import Judge


@dataclass(frozen=True)
class ReleaseQuestion:
    """Something that is true of some releases.

    Asking means parsing, which is too slow for hundreds of releases. Two in which `pattern` has the
    same matches most likely answer alike, so only those at which the matches change are asked.
    """

    holds: Callable[[Judge], bool]
    pattern: str  # searched in each module that an answer was found to rest on
    modules: tuple[str, ...] = ()  # further modules to search, whose presence counts too

    def negated(self) -> "ReleaseQuestion":
        """Return the question that holds exactly where this one does not."""
        return replace(self, holds=lambda judge: not self.holds(judge))


def pattern_for_name(name: str) -> str:
    """Return the pattern that tells apart defining a name, quoting it, and merely using it."""
    literal = re.escape(name)
    # Each branch starts with the name itself, which makes the search fast.
    defined = rf"(?<=def {literal})\(|(?<=class {literal})[(:]| = |[\"']"
    return rf"{literal}(?<!\w{literal})(?:{defined}|(?!\w))"


def has_text(pattern: str, *modules: str) -> ReleaseQuestion:
    """Return the question whether a regular expression matches in any of some modules."""

    def holds(judge: Judge) -> bool:
        return any(judge.archive.matches(module, pattern) for module in modules)

    return ReleaseQuestion(holds, pattern, modules)


def has_word(word: str, *modules: str) -> ReleaseQuestion:
    """Return the question whether any of some modules contains a word."""
    return has_text(whole_word(word), *modules)
