"""Brings a release into the cache by the cheapest way that the index allows.

Range requests transfer only a wheel's table of contents and the wanted files. Without them, a wheel
or an sdist is downloaded whole, up to `LARGEST_DOWNLOAD_MB`.
"""

from __future__ import annotations

from enum import Enum, auto
from functools import partial
from pathlib import Path

from compat.errors import UnavailableError
from compat.files import write_whole
from compat.index.installable import ReleaseFile
from compat.index.listing import Index, NoRangesError, TooLargeError
from compat.wheels.packing import as_zip
from compat.wheels.stores import IN_PARTS, WHOLE, Parts
from compat.wheels.zipped import Fetch

LARGEST_DOWNLOAD_MB = 30
_SMALL_BYTES = 100_000  # such a file costs less as one request than as several


class Extent(Enum):
    """How much of a release is wanted."""

    ALL_SOURCE = auto()
    SOME_MODULES = auto()
    SOME_MODULES_IF_CHEAP = auto()  # it is one of many, and not worth a download of its own


class NotCheapError(UnavailableError):
    """A release could be had only by a download, and was not worth one."""


class Downloader:
    """Fetches the releases of one package into its folder of the cache."""

    def __init__(self, index: Index, package: str, folder: Path) -> None:
        self._index = index
        self._package = package
        self._folder = folder
        self._serves_ranges = True

    def bring(self, version: str, extent: Extent) -> None:
        """Cache a release, or its table of contents. Raise `UnavailableError` if that fails."""
        files = self._index.files_with_source(self._package, version)
        best = files[0]
        is_small = best.listed.size is not None and best.listed.size <= _SMALL_BYTES
        is_all_wanted = extent is Extent.ALL_SOURCE and best.is_pure_wheel
        if best.is_wheel and self._serves_ranges and not is_small and not is_all_wanted:
            try:
                fetch = partial(self._index.read_range, best)
                Parts.begin(self._folder / f"{version}{IN_PARTS}", best.listed.filename, fetch)
            except NoRangesError:
                self._serves_ranges = False
            else:
                return
        if extent is Extent.SOME_MODULES_IF_CHEAP and not is_small:
            raise NotCheapError(f"{self._package} {version} cannot be read in place")
        self._download(version, files)

    def open_wheel(self, version: str, filename: str) -> Fetch:
        """Return the way to read the wheel whose table of contents is in the cache."""
        for file in self._index.files_with_source(self._package, version):
            if file.listed.filename == filename:
                return partial(self._index.read_range, file)
        (self._folder / f"{version}{IN_PARTS}").unlink(missing_ok=True)
        raise UnavailableError(f"the package index no longer has {filename}; run this again")

    def _download(self, version: str, files: list[ReleaseFile]) -> None:
        """Download the best wheel or else the sdist, whichever first is within the limit."""
        sdists = [file for file in files[1:] if not file.is_wheel]
        for file in [files[0], *sdists[:1]]:
            try:
                content = self._index.download(file, LARGEST_DOWNLOAD_MB * 1_000_000)
            except TooLargeError:
                continue
            packed = as_zip(file.listed.filename, content, self._package)
            write_whole(self._folder / f"{version}{WHOLE}", packed)
            return
        reason = "the index serves no ranges" if files[0].is_wheel else "it has no wheel"
        raise UnavailableError(
            f"{self._package} {version} is over {LARGEST_DOWNLOAD_MB} MB, and cannot be read in "
            f"place because {reason}"
        )
