"""Finds the answer of every release of a library to one question, while judging few of them.

A few releases are *judged* first, which shows the modules that the answer rests on. Those modules
are then *surveyed*: searched in every release for the question's trace (see `questions`). The
releases on both sides of each change in the trace are judged, and so is the middle of any stretch
whose ends disagree. That finds a name which one patch release dropped and the next restored.

The *recent* releases are those since about July 2023. Older ones are read, one for each minor, only
if all the recent ones agree. The *stated* release is the one that the log says is installed.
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
    """What a search found."""

    by_release: dict[str, bool]  # of the releases that were judged, oldest first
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
        self._with_trace: set[str] = set()  # the modules on which some answer rested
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
        traces = self._survey(self._nearest_to_stated(versions))
        changes = [pair for pair in pairwise(traces) if traces[pair[0]] != traces[pair[1]]]
        if len(changes) <= _MOST_CHANGES_JUDGED:
            self._surveyed.update(traces)
        # A trace that is always changing shows little. Its changes are then only good samples.
        step = len(changes) // (_MOST_CHANGES_JUDGED + 1) + 1
        self._judge([version for pair in changes[::step] for version in pair])
        if len(traces) < len(versions) / 2:
            self._judge(spread(versions, _JUDGED_WITHOUT_SURVEY))

    def _nearest_to_stated(self, versions: list[str]) -> list[str]:
        middle = versions.index(self._stated) if self._stated in versions else len(versions)
        end = min(max(middle + _MOST_SURVEYED // 2, _MOST_SURVEYED), len(versions))
        return versions[max(end - _MOST_SURVEYED, 0) : end]

    def _survey(self, versions: list[str]) -> dict[str, Hashable]:
        """Return the trace of each release that can be read cheaply, oldest first."""
        question = self._question
        # If no release has shown the trace yet, it may be in any module that was looked at.
        found = sorted(self._with_trace or self._consulted, key=lambda name: (-len(name), name))
        watched = list(dict.fromkeys([*question.modules, *found]))[:_MOST_WATCHED_MODULES]

        def trace(archive: Archive) -> Hashable:
            return tuple(
                (archive.has(module), archive.matches(module, question.trace)) for module in watched
            )

        traces = self._history.survey(versions, f"{watched} {question.trace}", trace)
        return {version: traces[version] for version in versions if version in traces}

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
        trace = self._question.trace
        self._with_trace.update([name for name in consulted if archive.matches(name, trace)])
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
