"""Finds the releases of a library in which something holds, while downloading few of them.

A rule asks a *question* of one release, such as "does it define this name?". The question gets a
`Judge`, which reads that release's wheel without running it. `Library.timeline` asks a sample of
the releases, and bisects wherever two neighbours answer differently. The result is a list of
*windows*: the stretches of releases that answer yes.

The *stated* release is the one that the log says is installed. A *minor* is a release series such
as 4.57, for which its newest patch release stands. A window runs from `first` to `last`; `before`
and `after` are the releases beside it, or None at an end of the history. `History` lists and
downloads releases. Its *recent* minors are those since about July 2023.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from compat.errors import UnavailableError
from compat.facts import ranges, table
from compat.facts.ranges import Window
from compat.history.library import History
from compat.history.needs import Judge
from compat_harness.versions import minor, public, release

Question = Callable[[Judge], bool]

_SAMPLES = 10  # about this many recent minors are asked first
_OLD_SAMPLES = 7  # at most this many older ones are asked if no recent one says yes
_SPREAD_LANDMARKS = 3


def negated(question: Question) -> Question:
    """Return the question that holds exactly where `question` does not."""
    return lambda judge: not question(judge)


def lacks_word(module: str, word: str) -> Question:
    """Return the question whether a module's source does not contain a word."""
    return lambda judge: not judge.archive.mentions(module, word)


@dataclass(frozen=True)
class Timeline:
    """The answers to one question over a library's releases."""

    windows: tuple[Window, ...]  # oldest first
    stated: str | None
    holds_in_stated: bool  # also False if that exact release was not read

    @property
    def varies(self) -> bool:
        """Say whether some releases answer yes and others no."""
        return any(window.before or window.after for window in self.windows)

    @property
    def has_ended(self) -> bool:
        """Say whether the nearest window is followed by a release that answers no."""
        return self.varies and self.nearest.after is not None

    @property
    def nearest(self) -> Window:
        """Return the window that the failing code was most likely written for."""
        if not self.stated:
            return self.windows[0]
        for window in self.windows:
            if minor(window.first) == minor(self.stated):
                return window  # it is only a patch release away
        # Code that needs something which went and came back was written before it went.
        stated = release(self.stated)
        earlier = [window for window in self.windows if release(window.first) <= stated]
        return earlier[-1] if earlier else self.windows[0]


class Library:
    """One distribution's release history, and the version of it that a log states."""

    def __init__(self, history: History, stated: str | None) -> None:
        self.name = history.package
        self._history = history
        self._stated_text = stated
        self._judges: dict[str, Judge] = {}

    @property
    def import_name(self) -> str:
        """Return the name by which the library is imported."""
        return self.name.replace("-", "_")

    @property
    def newest(self) -> str:
        """Return the newest release."""
        return self._history.minors()[-1]

    def at(self, version: str) -> Judge:
        """Return the judge of one release, which is downloaded if it is not cached."""
        if version not in self._judges:
            self._judges[version] = Judge(self._history.archive(version))
        return self._judges[version]

    @property
    def landmarks(self) -> list[str]:
        """Return a few releases that between them have most of what the library ever had.

        The stated release comes first, then the newest, then an even spread.
        """
        recent = self._history.minors()
        stated = self._stated_release() or self.newest
        spread = recent[:: max(len(recent) // _SPREAD_LANDMARKS, 1)]
        return list(dict.fromkeys([stated, self.newest, *spread]))

    def holds_in_a_landmark(self, question: Question) -> bool:
        """Say whether any landmark answers yes. This is much cheaper than a timeline."""
        return any(question(self.at(version)) for version in self.landmarks)

    def timeline(self, question: Question) -> Timeline:
        """Find the windows in which `question` holds.

        Raises `UnavailableError` if too few releases can be had.
        """
        stated = self._stated_release()
        answers = _Search(self, self._history, question, stated).run()
        holding = {version for version, holds in answers.items() if holds}
        return Timeline(
            windows=tuple(ranges.windows(holding, sorted(answers, key=Version))),
            stated=stated or self._stated_text,
            holds_in_stated=stated in holding and self._is_stated_exactly(),
        )

    def _stated_release(self) -> str | None:
        """Return the stated version as the index spells it, or None if the index lacks it."""
        # `release` gives zeros for text that is no version.
        if not self._stated_text or not any(release(self._stated_text)):
            return None
        stated = Version(public(self._stated_text))
        # A development build counts as the release that it became.
        for wanted in (stated, Version(stated.base_version)):
            for published in self._history.releases:
                if published.version == wanted:
                    return str(published.version)
        return None

    def _is_stated_exactly(self) -> bool:
        """Say whether the log names one release, as "4.57" and "4.57.0.dev0" do not."""
        text = self._stated_text or ""
        has_patch_number = len(release(text)) > 2
        return has_patch_number and "dev" not in text


class _Search:
    """Asks one question of just enough releases to find where its answer changes."""

    def __init__(
        self, library: Library, history: History, question: Question, stated: str | None
    ) -> None:
        self._library = library
        self._history = history
        self._question = question
        self._stated = [stated] if stated else []
        self._recent = history.minors()
        every_minor = history.minors(SpecifierSet())  # an empty range admits them all
        self._candidates = sorted({*every_minor, *self._stated}, key=Version)
        self._answers: dict[str, bool] = {}

    def run(self) -> dict[str, bool]:
        """Return the answer of every release that was asked."""
        step = max(len(self._recent) // _SAMPLES, 1)
        self._ask([*self._recent[::step], self._recent[-1], *self._stated])
        if not any(self._answers.values()):
            # It may have held only briefly, or only long ago.
            between_samples = self._recent[step // 2 :: step]
            old_samples = self._old_newest_first()[:: step + 1][:_OLD_SAMPLES]
            self._ask([*between_samples, *old_samples])
        self._bisect()
        return self._answers

    def _old_newest_first(self) -> list[str]:
        """Return the candidates that came before the recent minors."""
        if self._recent[0] not in self._candidates:
            return []
        old = self._candidates[: self._candidates.index(self._recent[0])]
        return old[::-1]

    def _ask(self, versions: list[str]) -> None:
        """Record these releases' answers. A few that cannot be downloaded are passed over."""
        reasons_by_version = self._history.fetch(versions)  # of the downloads that failed
        if len(reasons_by_version) > len(versions) / 2:
            raise UnavailableError(next(iter(reasons_by_version.values())))
        for version in versions:
            if version not in reasons_by_version and version not in self._answers:
                self._answers[version] = self._question(self._library.at(version))

    def _bisect(self) -> None:
        """Ask more releases, until every change of answer lies between two neighbours."""
        while gap := self._first_gap():
            middle = gap[len(gap) // 2]
            is_unavailable = bool(self._history.fetch([middle]))
            if is_unavailable:
                self._candidates.remove(middle)
            else:
                self._ask([middle])

    def _first_gap(self) -> list[str]:
        """Return the first unasked releases that lie between two with different answers."""
        asked = [version for version in self._candidates if version in self._answers]
        for older, newer in pairwise(asked):
            start, end = self._candidates.index(older) + 1, self._candidates.index(newer)
            gap = self._candidates[start:end]
            if gap and self._answers[older] != self._answers[newer]:
                return gap
        return []


def has_history(import_name: str) -> bool:
    """Say whether this is one of the public libraries whose releases may be looked up.

    A log can name private packages, so no other name is sent to an index.
    """
    return import_name in table("libraries")["with_history"]


class Libraries:
    """Hands out `Library` objects, and shares their downloads between rules and between logs."""

    def __init__(self, progress: Callable[[str], None], *, offline: bool = False) -> None:
        """`progress` is told of each download. With `offline`, only cached releases are read."""
        self._progress = progress
        self._offline = offline
        self._histories: dict[str, History] = {}
        self._libraries: dict[tuple[str, str | None], Library] = {}

    def get(self, import_name: str, stated_versions: Mapping[str, str]) -> Library | None:
        """Return the library with this import name, or None if its history is not read."""
        if not has_history(import_name):
            return None
        name = import_name.replace("_", "-")
        if name not in self._histories:
            self._histories[name] = History(name, self._progress, offline=self._offline)
        stated = stated_versions.get(name)
        return self._libraries.setdefault((name, stated), Library(self._histories[name], stated))

    @property
    def notes(self) -> list[str]:
        """Return the sentences that say which releases could not be checked."""
        return [note for history in self._histories.values() for note in history.notes]
