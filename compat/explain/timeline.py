"""Finds the releases in which something holds, from few of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from compat.errors import UnavailableError
from compat.facts import ranges, table
from compat.history.library import History
from compat.history.needs import Judge
from compat_harness.versions import minor, public, release

Question = Callable[[Judge], bool | None]
_SAMPLES = 10


def fails(question: Question, at: Judge) -> bool:
    return not question(at)


@dataclass(frozen=True)
class Window:
    """Releases in a row in which it holds. `before` and `after` are their neighbours."""

    before: str | None
    first: str
    last: str
    after: str | None

    def __str__(self) -> str:
        if not self.before:
            return f"up to {self.last}"
        return f"from {self.since}" + f" to {minor(self.last)}" * bool(self.after)

    @property
    def since(self) -> str:
        return self.first if minor(self.before or "") == minor(self.first) else minor(self.first)

    @property
    def specifier(self) -> str:
        bounds = [f">={self.first}"] * bool(self.before)
        if self.after:
            same = minor(self.after) == minor(self.last)
            bounds.append(f"<{self.after if same else minor(self.after)}")
        return ",".join(bounds)


@dataclass(frozen=True)
class Timeline:
    """`stated` is the release that the report names; `holds_there` is None if it was not read."""

    windows: tuple[Window, ...]
    stated: str | None
    holds_there: bool | None

    @property
    def varies(self) -> bool:
        return any(each.before or each.after for each in self.windows)

    @property
    def nearest(self) -> Window:
        """Code that needs something which went and came back was written before it went."""
        stated = release(self.stated or "0")
        if patched := [each for each in self.windows if release(each.first)[:2] == stated[:2]]:
            return patched[0]
        earlier = [
            w for w in self.windows if self.stated and release(w.first) <= release(self.stated)
        ]
        return earlier[-1] if earlier else self.windows[0]


class Library:
    def __init__(self, history: History, stated: str | None) -> None:
        self.name, self.history, self._stated = history.package, history, stated
        self._judges: dict[str, Judge] = {}

    def at(self, version: str) -> Judge:
        if version not in self._judges:
            self._judges[version] = Judge(self.history.archive(version))
        return self._judges[version]

    @property
    def newest(self) -> str:
        return self.history.minors()[-1]

    @property
    def stated(self) -> str | None:
        """As the index spells it. A development build counts as the release that it became."""
        wanted = (
            Version(public(self._stated)) if self._stated and any(release(self._stated)) else None
        )
        known = {each.version for each in self.history.releases}
        choices = [wanted, Version(wanted.base_version)] if wanted else []
        return next((str(v) for each in choices for v in known if v == each), None)

    @property
    def landmarks(self) -> list[str]:
        """A few releases that between them have most of what the library ever had."""
        usual = self.history.minors()
        return list(
            dict.fromkeys([self.stated or usual[-1], usual[-1], *usual[:: max(len(usual) // 3, 1)]])
        )

    def timeline(self, holds: Question) -> Timeline:
        """Samples the minors, and bisects between those that differ."""
        stated, usual = self.stated, self.history.minors()
        every = sorted({*self.history.minors(SpecifierSet()), *filter(None, [stated])}, key=Version)
        answers: dict[str, bool] = {}

        def ask(versions: list[str]) -> None:
            absent = self.history.fetch(versions)
            if len(absent) > len(versions) / 2:
                raise UnavailableError(next(iter(absent.values())))
            asked = (each for each in versions if each not in absent and each not in answers)
            answers.update({each: holds(self.at(each)) is True for each in asked})

        step = max(len(usual) // _SAMPLES, 1)
        ask([*usual[::step], usual[-1], *filter(None, [stated])])
        if not any(answers.values()):
            older = every[: every.index(usual[0])] if usual[0] in every else []
            ask([*usual[step // 2 :: step], *older[::-1][:: step + 1][:7]])
        while gap := _gap(every, answers):
            middle = gap[len(gap) // 2]
            if self.history.fetch([middle]):
                every.remove(middle)
            else:
                ask([middle])
        known = sorted(answers, key=Version)
        neighbours = dict(
            zip(known, zip([None, *known], [*known[1:], None], strict=False), strict=True)
        )
        windows = tuple(
            Window(neighbours[run[0]][0], run[0], run[-1], neighbours[run[-1]][1])
            for run in ranges.runs({each for each in known if answers[each]}, known)
        )
        is_exact = (
            stated and self._stated and release(self._stated)[2:] and "dev" not in self._stated
        )
        return Timeline(
            windows, stated or self._stated, answers.get(stated or "") if is_exact else None
        )


def _gap(every: list[str], answers: Mapping[str, bool]) -> list[str]:
    """The unread releases between two that differ."""
    places = [index for index, each in enumerate(every) if each in answers]
    changes = (
        every[a + 1 : b] for a, b in pairwise(places) if answers[every[a]] != answers[every[b]]
    )
    return next(filter(None, changes), [])


class Libraries:
    """By import name."""

    def __init__(self, progress: Callable[[str], None], *, offline: bool = False) -> None:
        self._progress, self._offline = progress, offline
        self._histories: dict[str, History] = {}
        self._libraries: dict[tuple[str, str | None], Library] = {}

    def get(self, top: str, versions: Mapping[str, str]) -> Library | None:
        if top not in table("libraries")["with_history"]:
            return None
        name = top.replace("_", "-")
        history = self._histories.setdefault(
            name, History(name, self._progress, offline=self._offline)
        )
        stated = versions.get(name)
        return self._libraries.setdefault((name, stated), Library(history, stated))

    @property
    def notes(self) -> list[str]:
        return [note for each in self._histories.values() for note in each.notes]
