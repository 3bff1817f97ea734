"""Finds the answer of every release of a library to one question, while judging few of them.

A few releases are judged first, which shows the modules that the answer rests on. Those modules are
then searched in every release for the question's pattern. The releases on both sides of each change
in its matches are judged, and so is the middle of any stretch whose ends disagree. That finds a
name which one patch release dropped and the next restored.

Releases before `Library.recent` are read, one for each minor, only if all the recent ones agree.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from packaging.version import Version

from compat.errors import UnavailableError
from compat.explain.questions import ReleaseQuestion
from compat.wheels.archive import Archive
from compat.wheels.library import History
from compat.wheels.needs import Judge
from compat_harness.versions import minor

_FIRST_JUDGED = 3  # besides the newest and the stated release
_JUDGED_WITHOUT_SURVEY = 8  # of a library that must be downloaded release by release
_MOST_SURVEYED = 200  # releases; of a library with more, those nearest to the stated one
_MOST_OLD_MINORS = 16
_MOST_WATCHED_MODULES = 4
_MOST_CHANGES_JUDGED = 12


@dataclass(frozen=True)
class Answers:
    """The answers of the releases that a search judged."""

    by_release: dict[str, bool]  # oldest first
    unread: int  # how many recent releases were neither judged nor surveyed


def spread(versions: Sequence[str], count: int) -> list[str]:
    """Return about `count` of the versions, evenly spaced and starting with the first."""
    return list(versions[:: max(-(-len(versions) // count), 1)])


class ReleaseSearch:
    """Asks one question of a library. `releases` are all of them, oldest first."""

    def __init__(
        self,
        history: History,
        question: ReleaseQuestion,
        releases: Sequence[str],
        recent: Sequence[str],
        stated: str | None,
    ) -> None:
        self._history = history
        self._question = question
        self._candidates = list(releases)
        self._recent = list(recent)
        self._stated = stated
        self._answers: dict[str, bool] = {}
        self._surveyed: set[str] = set()
        self._matching: set[str] = set()  # the modules on which some answer rested
        self._consulted: set[str] = set()

    def run(self) -> Answers:
        """Return the answers. Raise `UnavailableError` if too few releases can be had."""
        stated = [self._stated] if self._stated else []
        self._examine(self._recent, first=[self._recent[-1], *stated])
        old = self._old_minors()
        if old and len(set(self._answers.values())) == 1:
            self._examine(old, first=[old[-1]], is_optional=True)
        self._bisect()
        judged = sorted(self._answers, key=Version)
        unread = set(self._recent) - self._surveyed - set(judged)
        return Answers({version: self._answers[version] for version in judged}, len(unread))

    def _old_minors(self) -> list[str]:
        """Return the newest patch of the last minors that came before the recent releases."""
        old = self._candidates[: self._candidates.index(self._recent[0])]
        return list({minor(version): version for version in old}.values())[-_MOST_OLD_MINORS:]

    def _examine(self, versions: list[str], first: list[str], *, is_optional: bool = False) -> None:
        """Judge a few of these releases, survey all, and judge those at which something changes."""
        failures = self._judge([*spread(versions, _FIRST_JUDGED), *first])
        if failures and len(failures) >= len(self._answers) and not is_optional:
            raise UnavailableError(failures[-1])
        matches = self._survey(self._nearest_to_stated(versions))
        changes = [pair for pair in pairwise(matches) if matches[pair[0]] != matches[pair[1]]]
        if len(changes) <= _MOST_CHANGES_JUDGED:
            self._surveyed.update(matches)
        # Matches that are always changing show little. The changes are then only good samples.
        step = len(changes) // (_MOST_CHANGES_JUDGED + 1) + 1
        self._judge([version for pair in changes[::step] for version in pair])
        if len(matches) < len(versions) / 2:
            self._judge(spread(versions, _JUDGED_WITHOUT_SURVEY))

    def _nearest_to_stated(self, versions: list[str]) -> list[str]:
        middle = versions.index(self._stated) if self._stated in versions else len(versions)
        end = min(max(middle + _MOST_SURVEYED // 2, _MOST_SURVEYED), len(versions))
        return versions[max(end - _MOST_SURVEYED, 0) : end]

    def _survey(self, versions: list[str]) -> dict[str, Hashable]:
        """Return the pattern's matches in each release that is cheap to read, oldest first."""
        question = self._question
        # If no release has had a match yet, one may be in any module that was looked at.
        found = sorted(self._matching or self._consulted, key=lambda name: (-len(name), name))
        watched = list(dict.fromkeys([*question.modules, *found]))[:_MOST_WATCHED_MODULES]

        def matches_in(archive: Archive) -> Hashable:
            return tuple(
                (archive.has(module), archive.matches(module, question.pattern))
                for module in watched
            )

        matches = self._history.survey(versions, f"{watched} {question.pattern}", matches_in)
        return {version: matches[version] for version in versions if version in matches}

    def _judge(self, versions: list[str]) -> list[str]:
        """Record these releases' answers. Return why any could not be had, and forget those."""
        wanted = [
            version
            for version in dict.fromkeys(versions)
            if version not in self._answers and version in self._candidates
        ]
        answers, failures = self._history.read_each(wanted, self._judge_one)
        self._answers.update(answers)
        self._candidates = [version for version in self._candidates if version not in failures]
        self._recent = [version for version in self._recent if version not in failures]
        return list(failures.values())

    def _judge_one(self, archive: Archive) -> bool:
        """Return one release's answer, and note the modules that it rests on."""
        archive.consulted.clear()
        answer = self._question.holds(Judge(archive))
        consulted = [module for module in archive.consulted if archive.has(module)]
        self._consulted.update(consulted)
        pattern = self._question.pattern
        self._matching.update([name for name in consulted if archive.matches(name, pattern)])
        return answer

    def _bisect(self) -> None:
        """Judge more releases, until every change of answer lies between two neighbours."""
        while middles := self._middles_of_gaps():
            self._judge(middles)

    def _middles_of_gaps(self) -> list[str]:
        """Return the middle one of the releases between each two that answered differently."""
        places = [at for at, version in enumerate(self._candidates) if version in self._answers]
        return [
            self._candidates[(older + newer) // 2]
            for older, newer in pairwise(places)
            if newer - older > 1
            and self._answers[self._candidates[older]] != self._answers[self._candidates[newer]]
        ]
