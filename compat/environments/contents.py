"""Checks that a built environment's files are whole, and shares their bytecode with others.

Environments hold hard links into uv's cache, so damage in one is damage in all.

Compiling torch and transformers is most of a first import. Since environments have the same source
files, one's bytecode is valid in another. That is safe: Python checks each `.pyc` against its
source, and replaces a stale one without writing through the link.
"""

import base64
import csv
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from compat.environments import cache
from compat.environments.sealing import BYTECODE_FOLDER
from compat.environments.spec import LARGE_FILE
from compat.files import write_whole

_ANY_SIZE = ""  # what a RECORD has for a file whose size it does not state


class _File(NamedTuple):
    """One row of a RECORD."""

    path: str
    digest: str  # such as "sha256=...", or nothing
    size: str


@dataclass(frozen=True)
class _Package:
    """One installed wheel."""

    # Its name and version, and a hash that tells two builds of that version apart.
    identity: str
    files: list[_File]

    @property
    def times_file(self) -> Path:
        return cache.originals_store() / f"{self.identity}.json"


class Contents:
    """The files of some of a folder's packages, as each wheel's RECORD file lists them.

    There are tens of thousands, so their paths are kept as text: `Path` would be slow.
    """

    def __init__(self, site_packages: str, python_version: str, names: Collection[str]) -> None:
        self._site_packages = site_packages
        self._bytecode_store = cache.bytecode_store() / python_version
        self._packages: dict[str, _Package] = {}
        self._statuses: dict[str, os.stat_result | None] = {}
        for info in Path(site_packages).glob("*.dist-info"):
            name = canonicalize_name(info.name.partition("-")[0])
            if name in names:
                self._packages[name] = _read_package(info)

    def damaged(self) -> dict[str, list[str]]:
        """Return each package that differs from its RECORD, with the files that are wrong."""
        # Two wheels may ship the same path. Either one's size is then right.
        sizes: dict[str, list[str]] = defaultdict(list)
        for package in self._packages.values():
            for file in package.files:
                sizes[file.path].append(file.size)
        self._statuses = {path: self._status(path) for path in sizes}
        damaged = {}
        for name, package in self._packages.items():
            paths = [file.path for file in package.files]
            wrong = [path for path in paths if not _is_whole(self._statuses[path], sizes[path])]
            wrong += self._rewritten(package, shared=lambda path: len(sizes[path]) > 1)
            if wrong or not paths:
                damaged[name] = [f"{self._site_packages}/{path}" for path in wrong]
        return damaged

    def _rewritten(self, package: _Package, shared: Callable[[str], bool]) -> Iterator[str]:
        """Yield the files that have lost their hash. Only those in doubt are read."""
        times = _trusted_times(package)
        for file in package.files:
            status = self._statuses[file.path]
            # uv writes some of a `.dist-info` folder anew at each install.
            if status is None or shared(file.path) or ".dist-info/" in file.path:
                continue
            trusted = None if times is None else times.get(file.path)
            has_moved = times is None or trusted not in (None, status.st_mtime_ns)
            # A large file may be shared with another release, and written to through that one.
            is_new = trusted is None and status.st_size >= LARGE_FILE and bool(file.digest)
            if (has_moved or is_new) and not _has_digest(self._site_packages, file):
                yield file.path

    def trust(self) -> None:
        """Record the times that `damaged` last saw, so that a later write shows.

        This comes before a user's code can run, so it works even if compat is then killed.
        """
        for package in self._packages.values():
            statuses = {file.path: self._statuses[file.path] for file in package.files}
            # A file with one link is this install's own, and has another time in the next.
            times = {
                path: status.st_mtime_ns
                for path, status in statuses.items()
                if status and status.st_nlink > 1
            }
            if times != _trusted_times(package):
                write_whole(package.times_file, json.dumps(times))

    def _status(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(f"{self._site_packages}/{path}")
        except OSError:
            return None

    def borrow_bytecode(self) -> None:
        """Link in the bytecode that other environments compiled for the same releases."""
        for package in self._packages.values():
            store = self._bytecode_store / package.identity
            for parent, _, names in os.walk(store):
                folder = Path(self._site_packages, Path(parent).relative_to(store))
                with suppress(OSError):  # sharing only saves time, so it may fail
                    folder.mkdir(exist_ok=True)
                    for name in names:
                        os.link(f"{parent}/{name}", f"{folder}/{name}")

    def share_bytecode(self) -> None:
        """Link the bytecode that this environment has compiled into the store."""
        for package in self._packages.values():
            store = self._bytecode_store / package.identity
            sources = [file.path for file in package.files if file.path.endswith(".py")]
            folders = {path.rpartition("/")[0] for path in sources}
            folders.discard("")  # the top folder's bytecode belongs to many packages
            for folder in folders:
                with suppress(OSError):  # most folders were never imported, and have none
                    self._share_folder(f"{folder}/{BYTECODE_FOLDER}", store)

    def _share_folder(self, folder: str, store: Path) -> None:
        """Link one folder's new `.pyc` files into a package's store."""
        with os.scandir(f"{self._site_packages}/{folder}") as listing:
            bytecode = [file for file in listing if file.name.endswith(".pyc")]
        for file in bytecode:
            # With a second link, it is in the store already. On Windows, `file.stat` counts none.
            if os.lstat(file).st_nlink == 1:
                stored = store / folder / file.name
                stored.parent.mkdir(parents=True, exist_ok=True)
                stored.unlink(missing_ok=True)
                os.link(file, stored)


def _read_package(info: Path) -> _Package:
    """Read a `.dist-info` folder. If it is damaged, the package lists no files."""
    try:
        rows = list(csv.reader((info / "RECORD").read_text(encoding="utf-8").splitlines()))
    except (OSError, ValueError, csv.Error):
        return _Package(info.stem, [])
    # A row is a path, a hash and a size. Scripts, which lie outside the folder, start with "..".
    files = [
        _File(*row)
        for row in rows
        if len(row) == 3 and not row[0].startswith("..") and BYTECODE_FOLDER not in row[0]
    ]
    shipped = sorted(file for file in files if ".dist-info/" not in file.path)
    build = hashlib.sha256(repr(shipped).encode()).hexdigest()[:16]
    return _Package(f"{info.stem}-{build}", files)


def _is_whole(status: os.stat_result | None, right_sizes: list[str]) -> bool:
    return status is not None and (_ANY_SIZE in right_sizes or str(status.st_size) in right_sizes)


def _trusted_times(package: _Package) -> dict[str, int] | None:
    """Return the time at which each file was last known to be sound, or None if that is lost."""
    if not package.times_file.exists():
        return {}
    with suppress(ValueError):
        times = json.loads(package.times_file.read_bytes())
        return times if isinstance(times, dict) else None
    return None


def _has_digest(folder: str, file: _File) -> bool:
    algorithm, _, expected = file.digest.partition("=")
    if algorithm not in hashlib.algorithms_guaranteed:
        return False
    digest = hashlib.new(algorithm)
    with Path(folder, file.path).open("rb") as opened:
        while block := opened.read(2**20):
            digest.update(block)
    return base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode() == expected
