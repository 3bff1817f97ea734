"""Comparing versions, compute capabilities and sizes with the ranges in the tables."""

from collections.abc import Sequence
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version


@cache
def release(version: str) -> tuple[int, ...]:
    """The leading numbers, at least two: `2.4.0a0+nv` counts as 2.4.0. Unreadable is 0.0."""
    try:
        numbers = Version(version).release
    except InvalidVersion:
        numbers = (0,)
    return numbers if len(numbers) > 1 else (*numbers, 0)


def minor(version: str) -> str:
    return "{}.{}".format(*release(version))


def public(version: str) -> str:
    return version.partition("+")[0]


@cache
def _within(version: str, wanted: str) -> bool:
    return SpecifierSet(wanted).contains(".".join(map(str, release(version))))


def within(version: str | int, ranges: str | Sequence[str]) -> bool:
    """A list of ranges means any of them. A development build counts as its release."""
    alternatives = [ranges] if isinstance(ranges, str) else ranges
    return any(_within(str(version), each) for each in alternatives)
