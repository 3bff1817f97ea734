"""A package's releases: listed by the index, downloaded on demand, and kept in the cache."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import is_zipfile

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from compat.errors import UnavailableError
from compat.files import cache_root, write_whole
from compat.history.archive import Archive, as_zip
from compat.releases import selection
from compat.releases.selection import Release

if TYPE_CHECKING:
    from compat.releases.index import Index

_FRESH_SECONDS = 3600
_FEWEST = 8  # minors, for a package that seldom has one
_FIRST_DAY = date(2023, 7, 18)  # of transformers 4.31.0
_INDEX_SETTINGS = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX")


def store() -> Path:
    return cache_root() / "compat-history"


def prune() -> None:
    shutil.rmtree(store(), ignore_errors=True)


class History:
    """`notes` gathers what could not be checked."""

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
        self._unreachable = UnavailableError("the index was not asked") if offline else None

    @cached_property
    def _index(self) -> Index:
        from compat.releases.index import Index
        from compat.releases.sources import Sources

        return Index(Sources())

    def _ask_index(self) -> list[Release]:
        """An index that failed once is not waited for again."""
        if self._unreachable:
            raise self._unreachable
        try:
            return self._index.releases(self.package)
        except UnavailableError as error:
            self._unreachable = error
            raise

    @cached_property
    def releases(self) -> list[Release]:
        """Oldest first. The list is asked for again after an hour, or with another index."""
        file = self._folder / "releases.json"
        settings = repr([os.environ.get(name) for name in _INDEX_SETTINGS])
        origin = hashlib.sha256(settings.encode()).hexdigest()
        cached: list[Release] = []
        with suppress(OSError, ValueError, TypeError, KeyError):
            saved = json.loads(file.read_bytes())
            cached = [
                Release(Version(version), day and date.fromisoformat(day), yanked)
                for version, day, yanked in saved["releases"]
            ]
            if saved["origin"] == origin and time.time() - file.stat().st_mtime < _FRESH_SECONDS:
                return cached
        try:
            listed = self._ask_index()
        except UnavailableError as error:
            if not cached:
                raise
            self.notes.append(
                f"Releases of {self.package} after {cached[-1].version} were not checked: {error}."
            )
            return cached
        rows = [(str(r.version), r.published and str(r.published), r.yanked) for r in listed]
        with suppress(OSError):
            write_whole(file, json.dumps({"origin": origin, "releases": rows}))
        return listed

    def minors(self, wanted: SpecifierSet | None = None) -> list[str]:
        """The newest patch of each minor: in a range, or else since transformers 4.31 came out."""
        if wanted is not None:
            found = selection.newest_patches(wanted, self.releases)
            # As for an installer, a yanked release or a pre-release counts when nothing else fits.
            last = [r for r in self.releases if wanted.contains(r.version, prereleases=True)][-1:]
            return [str(each.version) for each in found or last]
        first = selection.newest_on(_FIRST_DAY, self.releases)
        every = self.minors(SpecifierSet())
        older = sum(Version(each) < first.version for each in every) if first else 0
        return every[min(older, max(len(every) - _FEWEST, 0)) :]

    def path(self, version: str) -> Path:
        return self._folder / f"{version}.zip"

    def fetch(self, versions: Sequence[str]) -> dict[str, str]:
        """Download those that are not here. Returns why, for each that cannot be had."""
        absent = [version for version in versions if not is_zipfile(self.path(version))]
        if not absent:
            return {}
        try:
            self._ask_index()
        except UnavailableError as error:
            return dict.fromkeys(absent, str(error))
        from concurrent.futures import ThreadPoolExecutor

        which = absent[0] if len(absent) == 1 else f"({len(absent)} releases)"
        self._progress(f"Downloading {self.package} {which}, once")
        with ThreadPoolExecutor(4) as pool:
            causes = dict(zip(absent, pool.map(self._download, absent), strict=True))
        return {version: cause for version, cause in causes.items() if cause}

    def _download(self, version: str) -> str | None:
        try:
            name, content = self._index.archive_of(self.package, version)
            write_whole(self.path(version), as_zip(name, content, self.package))
        except (UnavailableError, OSError) as error:
            return getattr(error, "strerror", None) or str(error)
        return None

    def archive(self, version: str) -> Archive:
        if cause := self.fetch([version]).get(version):
            raise UnavailableError(cause)
        return Archive(self.path(version))
