"""Picks releases from a list. Yanked ones are never picked, nor pre-releases unless asked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from packaging.specifiers import SpecifierSet
from packaging.version import Version


@dataclass(frozen=True)
class Release:
    version: Version
    published: date | None = None
    yanked: bool = False
    builds: frozenset[str] = frozenset()  # local tags, such as `cpu`


def eligible(releases: Iterable[Release], *, pre: bool = False) -> list[Release]:
    """Oldest first."""
    kept = (r for r in releases if not r.yanked and (pre or not r.version.is_prerelease))
    return sorted(kept, key=lambda each: each.version)


def latest(releases: Iterable[Release]) -> Release | None:
    return next(reversed(eligible(releases)), None)


def newest_on(day: date, releases: Iterable[Release]) -> Release | None:
    return latest(each for each in releases if each.published and each.published <= day)


def newest_patches(wanted: SpecifierSet, releases: Iterable[Release]) -> list[Release]:
    """The newest release in range of each minor version, oldest first."""
    in_range = (each for each in eligible(releases) if each.version in wanted)
    return list({(each.version.major, each.version.minor): each for each in in_range}.values())
