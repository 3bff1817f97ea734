"""Lists a package's releases, downloads them on demand, and keeps them in the cache.

A *minor* is the first two numbers of a version. Callers mostly look at one release for each minor:
its newest patch. Without the index, whatever is in the cache is used. *The index* is the package
index that pip or uv is set to use.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import is_zipfile

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from compat.errors import UnavailableError
from compat.files import cache_root, write_whole
from compat.history.archive import Archive
from compat.history.packing import as_zip
from compat.releases import selection
from compat.releases.selection import Release

if TYPE_CHECKING:
    from compat.releases.index import Index

# The recent minors of any package start on the day on which transformers 4.31.0 came out.
_RECENT_SINCE = date(2023, 7, 18)
_FEWEST_RECENT_MINORS = 8  # for a package that seldom has a new one
_LISTING_FRESH_SECONDS = 3600
_PARALLEL_DOWNLOADS = 4
_INDEX_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX"),
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"),
    *("UV_INDEX_STRATEGY", "UV_CONFIG_FILE"),
)


def store() -> Path:
    """Return the folder of the cache that holds the releases of all packages."""
    return cache_root() / "compat-history"


def prune() -> None:
    """Delete every downloaded release, and all that was read from them."""
    shutil.rmtree(store(), ignore_errors=True)


class History:
    """The releases of one package.

    `progress` is told when a download starts. `notes` gathers sentences for the user about what
    could not be checked.
    """

    def __init__(
        self,
        package: str,
        progress: Callable[[str], None] = lambda _: None,
        *,
        offline: bool = False,
    ) -> None:
        self.package = package
        self.notes: list[str] = []
        self._progress = progress
        self._folder = store() / package
        self._index_error = UnavailableError("the index was not asked") if offline else None

    @cached_property
    def releases(self) -> list[Release]:
        """Return all releases, oldest first, from the saved listing while that is fresh."""
        listing_file = self._folder / "releases.json"
        saved = _load_listing(listing_file)
        if saved.is_fresh:
            return saved.releases
        try:
            releases = self._ask_index()
        except UnavailableError as error:
            if not saved.releases:
                raise
            newest = saved.releases[-1].version
            self.notes.append(
                f"Releases of {self.package} after {newest} were not checked: {error}."
            )
            return saved.releases
        _save_listing(listing_file, releases)
        return releases

    def minors(self, wanted: SpecifierSet | None = None) -> list[str]:
        """Return the newest patch of each minor in a range, or else of each recent minor."""
        if wanted is None:
            return self._recent_minors()
        chosen = selection.newest_patches(wanted, self.releases)
        if not chosen:
            # As for an installer, a yanked release or a pre-release counts when nothing else fits.
            chosen = [
                release
                for release in self.releases
                if wanted.contains(release.version, prereleases=True)
            ][-1:]
        return [str(release.version) for release in chosen]

    def _recent_minors(self) -> list[str]:
        """Return the minors from the one that was current at `_RECENT_SINCE`, or a few more."""
        every_minor = self.minors(SpecifierSet())
        current_then = selection.newest_on(_RECENT_SINCE, self.releases)
        if current_then is None:
            return every_minor
        recent_count = sum(Version(version) >= current_then.version for version in every_minor)
        return every_minor[-max(recent_count, _FEWEST_RECENT_MINORS) :]

    def path(self, version: str) -> Path:
        """Return where a release is kept once it is downloaded."""
        return self._folder / f"{version}.zip"

    def archive(self, version: str) -> Archive:
        """Open a release, downloading it if need be. Raise `UnavailableError` if that fails."""
        if reason := self.fetch([version]).get(version):
            raise UnavailableError(reason)
        return Archive(self.path(version))

    def fetch(self, versions: Sequence[str]) -> dict[str, str]:
        """Download the releases that are not in the cache. Return the reason for each failure."""
        absent = [version for version in versions if not is_zipfile(self.path(version))]
        if not absent:
            return {}
        try:
            self._ask_index()  # so that a dead index is waited for once, and not for each release
        except UnavailableError as error:
            return dict.fromkeys(absent, str(error))

        from concurrent.futures import ThreadPoolExecutor

        which = absent[0] if len(absent) == 1 else f"({len(absent)} releases)"
        self._progress(f"Downloading {self.package} {which}, once")
        with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
            reasons = dict(zip(absent, pool.map(self._download, absent), strict=True))
        return {version: reason for version, reason in reasons.items() if reason}

    def _download(self, version: str) -> str | None:
        """Put one release into the cache. Return the reason if that fails."""
        try:
            filename, content = self._index.archive_of(self.package, version)
            write_whole(self.path(version), as_zip(filename, content, self.package))
        except UnavailableError as error:
            return str(error)
        except OSError as error:
            return error.strerror or str(error)
        return None

    def _ask_index(self) -> list[Release]:
        """Ask the index for the releases. After one failure it is not asked again."""
        if self._index_error:
            raise self._index_error
        try:
            return self._index.releases(self.package)
        except UnavailableError as error:
            self._index_error = error
            raise

    @cached_property
    def _index(self) -> Index:
        # Imported late: the HTTP client is slow to import, and a warm cache does not need it.
        from compat.releases.index import Index
        from compat.releases.sources import Sources

        return Index(Sources())


@dataclass(frozen=True)
class _SavedListing:
    """The releases that an index listed in an earlier run."""

    releases: list[Release]
    is_fresh: bool  # it is recent, and came from the index that is configured now


def _load_listing(file: Path) -> _SavedListing:
    """Read a saved listing. An absent or damaged file gives an empty, stale one."""
    try:
        saved = json.loads(file.read_bytes())
        releases = [
            Release(Version(version), date.fromisoformat(day) if day else None, yanked)
            for version, day, yanked in saved["releases"]
        ]
        is_recent = time.time() - file.stat().st_mtime < _LISTING_FRESH_SECONDS
    except (OSError, ValueError, TypeError, KeyError):
        return _SavedListing([], is_fresh=False)
    return _SavedListing(releases, is_fresh=is_recent and saved.get("origin") == _index_digest())


def _save_listing(file: Path, releases: Sequence[Release]) -> None:
    """Save a listing for later runs, if the cache can be written."""
    rows = []
    for release in releases:
        day = str(release.published) if release.published else None
        rows.append((str(release.version), day, release.yanked))
    with suppress(OSError):
        write_whole(file, json.dumps({"origin": _index_digest(), "releases": rows}))


def _index_digest() -> str:
    """Identify the configured index by a hash, since its address may hold a password."""
    settings = repr([os.environ.get(name) for name in _INDEX_VARIABLES])
    return hashlib.sha256(settings.encode()).hexdigest()
