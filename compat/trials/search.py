"""Finds a package's first bad release by binary search, as `git bisect` does for commits.

The caller gives the releases in order, and a function that tests one. Some releases cannot be
tested, for instance because they do not install, and the search steps around those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise

MOST_SKIPS = 16  # an index that is down would otherwise have every release tried


class Mark(str, Enum):
    """Testing a release has one of these outcomes."""

    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"  # it could not be tested


@dataclass(frozen=True)
class Step:
    """A step is one release that was tested, and what came of it."""

    version: str
    mark: Mark
    detail: str = ""  # why it is bad, or why it was skipped


# Tests the release with the given version.
Judge = Callable[[str], Step]


@dataclass(frozen=True)
class Boundary:
    """A boundary is where a search ended: the good and the bad release that are closest."""

    package: str
    last_good: str
    first_bad: str
    untested: tuple[str, ...]  # releases between those two; any may be the real first bad one
    steps: tuple[Step, ...]

    @property
    def detail(self) -> str:
        """Return what went wrong in the first bad release."""
        details = [step.detail for step in self.steps if step.version == self.first_bad]
        return details[0] if details else ""


def first_bad(
    package: str, versions: Sequence[str], judge: Judge, ends: Sequence[Step] = ()
) -> Boundary:
    """Search `versions`, whose first is known to be good and whose last is known to be bad.

    `ends` are the steps that showed this. They are only copied into the answer.
    """
    good, bad = 0, len(versions) - 1  # these, and `skipped`, are positions in `versions`
    skipped: set[int] = set()
    steps = list(ends)
    while len(skipped) < MOST_SKIPS:
        untried = _longest_untried_stretch(good, bad, skipped)
        if not untried:
            break
        middle = untried[len(untried) // 2]
        step = judge(versions[middle])
        steps.append(step)
        if step.mark is Mark.GOOD:
            good = middle
        elif step.mark is Mark.BAD:
            bad = middle
        else:
            skipped.add(middle)
    untested = tuple(versions[good + 1 : bad])
    return Boundary(package, versions[good], versions[bad], untested, tuple(steps))


def _longest_untried_stretch(good: int, bad: int, skipped: set[int]) -> range:
    """Return the longest run of positions between `good` and `bad` that holds no skipped one.

    Releases that cannot be installed come in runs, so the next try should be far from any.
    """
    skipped_between = sorted(position for position in skipped if good < position < bad)
    fences = [good, *skipped_between, bad]
    return max((range(low + 1, high) for low, high in pairwise(fences)), key=len)
