"""Defines the question that a rule puts to each release of a library.

A `Judge` reads one release without running it. Judging means parsing, which is too slow to do for
hundreds of releases. So a question also has a *trace*: a pattern for the text on which its answer
turns. Every release is searched for that, and only those where it changes are judged.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from compat.wheels.archive import whole_word
from compat.wheels.needs import Judge


@dataclass(frozen=True)
class ReleaseQuestion:
    """Something that is true of some releases.

    Attributes:
        holds: Gives one release's answer.
        trace: A regular expression. Two releases in which it has the same matches most likely
            give the same answer. It is searched in each module that an answer was found to rest on.
        modules: Further modules to search, whose presence counts too.
    """

    holds: Callable[[Judge], bool]
    trace: str
    modules: tuple[str, ...] = ()

    def negated(self) -> "ReleaseQuestion":
        """Return the question that holds exactly where this one does not."""
        return replace(self, holds=lambda judge: not self.holds(judge))


def trace_of_name(name: str) -> str:
    """Return the trace that tells apart defining a name, quoting it, and merely using it."""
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
