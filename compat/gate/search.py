"""Binary search for the first bad release, over releases that may not all be testable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise

MOST_SKIPS = 16  # an index that is down would otherwise have every release tried


class Mark(str, Enum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Step:
    version: str
    mark: Mark
    detail: str = ""


@dataclass(frozen=True)
class Boundary:
    """Any of the `untested` releases, which lie between the two, may be the first bad one."""

    package: str
    last_good: str
    first_bad: str
    untested: tuple[str, ...]
    steps: tuple[Step, ...]

    @property
    def detail(self) -> str:
        return next((step.detail for step in self.steps if step.version == self.first_bad), "")


def first_bad(
    package: str, versions: Sequence[str], judge: Callable[[str], Step], ends: Sequence[Step] = ()
) -> Boundary:
    """`versions` is in order. Its first is known to be good, and its last to be bad."""
    good, bad = 0, len(versions) - 1
    steps, skipped = list(ends), set[int]()
    while len(skipped) < MOST_SKIPS and (stretch := _longest_untried(good, bad, skipped)):
        middle = stretch[len(stretch) // 2]
        steps.append(step := judge(versions[middle]))
        if step.mark is Mark.GOOD:
            good = middle
        elif step.mark is Mark.BAD:
            bad = middle
        else:
            skipped.add(middle)
    untested = tuple(versions[good + 1 : bad])
    return Boundary(package, versions[good], versions[bad], untested, tuple(steps))


def _longest_untried(good: int, bad: int, skipped: set[int]) -> range:
    """Releases that cannot be installed come in runs, so the next try is far from any."""
    fences = [good, *sorted(each for each in skipped if good < each < bad), bad]
    return max((range(low + 1, high) for low, high in pairwise(fences)), key=len)
