"""Picks releases from a list. Yanked releases and pre-releases are never picked."""

from collections.abc import Iterable
from datetime import date

from packaging.specifiers import SpecifierSet

from compat.releases.index import Release


def _eligible(releases: Iterable[Release]) -> list[Release]:
    stable = (each for each in releases if not each.yanked and not each.version.is_prerelease)
    return sorted(stable, key=lambda each: each.version)


def latest(releases: Iterable[Release]) -> Release | None:
    return next(reversed(_eligible(releases)), None)


def newest_on(day: date, releases: Iterable[Release]) -> Release | None:
    return latest(each for each in releases if each.published and each.published <= day)


def newest_patches(wanted: SpecifierSet, releases: Iterable[Release]) -> list[Release]:
    """The newest release in range of each minor version, oldest first."""
    in_range = (each for each in _eligible(releases) if each.version in wanted)
    return list({(each.version.major, each.version.minor): each for each in in_range}.values())
