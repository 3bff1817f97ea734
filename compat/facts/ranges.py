"""Sets of releases, as words and as requirements."""

from collections.abc import Collection, Sequence
from itertools import groupby

from compat_harness.versions import minor, release


def runs(chosen: Collection[str], examined: Sequence[str]) -> list[list[str]]:
    return [list(run) for is_in, run in groupby(examined, key=chosen.__contains__) if is_in]


def in_words(chosen: Collection[str], examined: Sequence[str]) -> str:
    """As in "before 4.36" or "in 4.49 to 5.12 and from 5.20"."""

    def name(version: str) -> str:
        alone = sum(minor(each) == minor(version) for each in examined) == 1
        return minor(version) if alone else version

    def phrase(run: list[str]) -> str:
        if len(run) == len(examined):
            return "in every release examined" if run[1:] else f"in {run[0]}"
        if run[-1] == examined[-1]:
            return f"from {name(run[0])}"
        if run[0] == examined[0]:
            return f"before {name(examined[len(run)])}"
        return f"in {name(run[0])}" + f" to {name(run[-1])}" * (len(run) > 1)

    return " and ".join(map(phrase, runs(chosen, examined)))


def requirement(clean: Sequence[str], known: Sequence[str]) -> str | None:
    """The range from the first clean minor to the last, without the other known releases."""
    if not clean:
        return None
    minors = set(map(minor, clean))
    others = [each for each in known if each not in clean]
    first, last = release(clean[0])[:2], release(clean[-1])[:2]
    inside = (each for each in others if first <= release(each)[:2] <= last)
    holes = [f"!={each}" if minor(each) in minors else f"!={minor(each)}.*" for each in inside]
    above = [f"<{minor(each)}" for each in others if release(each)[:2] > last]
    return ",".join([f">={minor(clean[0])}", *dict.fromkeys(holes), *above[:1]])
