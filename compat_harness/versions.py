"""Compares versions with ranges, for both compat and the harness.

There are two questions. `specifier` says which releases a range selects for installation, and
reads it as pip does. `within` says whether a build behaves like the releases in a range, so a
development build or a release candidate counts as the release that it leads to.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Sequence

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import InvalidVersion, Version


@lru_cache(maxsize=None)
def release(version: str) -> tuple[int, ...]:
    """Return the leading numbers, at least two. `2.4.0a0+nv` is 2.4.0; unreadable text is 0.0."""
    try:
        numbers = Version(version).release
    except InvalidVersion:
        return (0, 0)
    return numbers if len(numbers) > 1 else (*numbers, 0)


def minor(version: str) -> str:
    """Return the minor release that a version belongs to, such as "4.57" for "4.57.6"."""
    return "{}.{}".format(*release(version))


def public(version: str) -> str:
    """Return a version without its build tag, such as "2.13.0" for "2.13.0+cpu"."""
    return version.partition("+")[0]


def is_version(text: str) -> bool:
    """Say whether the text is one exact version."""
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


@lru_cache(maxsize=None)
def specifier(pattern: str) -> SpecifierSet:
    """Parse a range, an exact version, a glob such as `4.44.*`, or `*`."""
    if pattern == "*":
        return SpecifierSet()
    has_no_operator = pattern[:1].isalnum()
    return SpecifierSet(f"=={pattern}" if has_no_operator else pattern)


def admits(wanted: SpecifierSet | str, version: str) -> bool:
    """Say whether a requirement's range lets an installer take a version.

    So ">=5.0" does not admit 5.0.0rc1. `within` is for what a release does: that build behaves as
    5.0 does.
    """
    allowed = specifier(wanted) if isinstance(wanted, str) else wanted
    return not allowed or (is_version(version) and allowed.contains(version, prereleases=True))


def within(version: str | int, ranges: str | Sequence[str]) -> bool:
    """Say whether a version, a compute capability or a size lies in any of the ranges."""
    alternatives = [ranges] if isinstance(ranges, str) else ranges
    return any(_within_range(str(version), pattern) for pattern in alternatives)


@lru_cache(maxsize=None)
def _within_range(version: str, pattern: str) -> bool:
    return all(_meets(version, clause) for clause in specifier(pattern))


def _meets(version: str, clause: Specifier) -> bool:
    """Judge one clause of a range, such as `>=4.54`."""
    if _names_a_build(clause):
        return is_version(version) and clause.contains(version, prereleases=True)
    return clause.contains(_as_released(version))


def _names_a_build(clause: Specifier) -> bool:
    """Say whether a clause tells the builds of one release apart, as `<5.0.0rc2` does."""
    if not is_version(clause.version):  # a glob
        return False
    bound = Version(clause.version)
    return bound.is_prerelease or bound.local is not None


def _as_released(version: str) -> str:
    """Drop `.dev0`, `rc1` and the like. A post-release is a release of its own, so it stays."""
    numbers = ".".join(map(str, release(version)))
    post = Version(version).post if is_version(version) else None
    return numbers if post is None else f"{numbers}.post{post}"
