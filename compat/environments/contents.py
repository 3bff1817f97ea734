"""Checks that a built environment's files are whole, and shares their bytecode with others.

Environments hold hard links into uv's cache, so damage in one is damage in all. `building` calls
`inspect` after an install, to find it.

Compiling torch and transformers is most of a first import. Since environments have the same source
files, one's bytecode is valid in another, and is passed on through a folder called the *store*.
That is safe: Python checks each `.pyc` against its source, and replaces a stale one without writing
through the link.
"""

import csv
import json
import os
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from compat.environments import cache
from compat.environments.sealing import BYTECODE_FOLDER
from compat.files import write_whole

_ANY_SIZE = ""  # what a RECORD has for a file whose size it does not state


@dataclass(frozen=True)
class _Package:
    """One installed wheel."""

    # Its name, its version and when uv unpacked it. Two builds of one version differ in the last.
    identity: str
    files: list[tuple[str, str]]  # each file's path and size


class Contents:
    """The files of some of a folder's packages, as each wheel's RECORD file lists them.

    There are tens of thousands, so their paths are kept as text: `Path` would be slow.
    """

    def __init__(self, site_packages: str, python_version: str, names: Collection[str]) -> None:
        self._site_packages = site_packages
        self._bytecode_store = cache.bytecode_store() / python_version
        self._packages: dict[str, _Package] = {}
        for info in Path(site_packages).glob("*.dist-info"):
            name = canonicalize_name(info.name.partition("-")[0])
            if name in names:
                self._packages[name] = _read_package(info)

    def inspect(self) -> tuple[list[str], list[str]]:
        """Return the packages that differ from their RECORD, and those that were written to.

        The files are hard links, so either kind of damage is in uv's cache too.
        """
        # Two wheels may ship the same path. Either one's size and time are then right.
        sizes: dict[str, list[str]] = defaultdict(list)
        for package in self._packages.values():
            for path, size in package.files:
                sizes[path].append(size)
        statuses = {path: self._status(path) for path in sizes}
        incomplete, rewritten = [], []
        for name, package in self._packages.items():
            paths = [path for path, _ in package.files]
            if not paths or not all(_is_whole(statuses[path], sizes[path]) for path in paths):
                incomplete.append(name)
            own = {path: statuses[path] for path in paths if len(sizes[path]) == 1}
            if _was_rewritten(package.identity, own):
                rewritten.append(name)
        return incomplete, rewritten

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
            folders = {path.rpartition("/")[0] for path, _ in package.files if path.endswith(".py")}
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
        unpacked = (info / "METADATA").stat().st_mtime_ns
        rows = list(csv.reader((info / "RECORD").read_text(encoding="utf-8").splitlines()))
    except (OSError, ValueError, csv.Error):
        return _Package(info.stem, [])
    # A row is a path, a hash and a size. Scripts, which lie outside the folder, start with "..".
    files = [
        (row[0], row[2])
        for row in rows
        if len(row) == 3 and not row[0].startswith("..") and BYTECODE_FOLDER not in row[0]
    ]
    return _Package(f"{info.stem}-{unpacked}", files)


def _is_whole(status: os.stat_result | None, right_sizes: list[str]) -> bool:
    return status is not None and (_ANY_SIZE in right_sizes or str(status.st_size) in right_sizes)


def _was_rewritten(identity: str, statuses: dict[str, os.stat_result | None]) -> bool:
    """Say whether a package's files have changed since compat first saw them, in any environment.

    The first call records their times. It comes before a user's code can run, so a write is seen
    later even if compat is killed before it checks.
    """
    # uv writes some of a `.dist-info` folder anew at each install.
    now = {
        path: status.st_mtime_ns
        for path, status in statuses.items()
        if status and ".dist-info/" not in path
    }
    record = cache.originals_store() / f"{identity}.json"
    if not record.exists():
        # A file with one link is this install's own, and has another time in the next.
        linked = {path for path, status in statuses.items() if status and status.st_nlink > 1}
        write_whole(record, json.dumps({path: now[path] for path in linked & now.keys()}))
        return False
    try:
        first = json.loads(record.read_bytes()).items()
    except (ValueError, AttributeError):
        return True  # nothing vouches for the files any more
    return any(now.get(path, modified) != modified for path, modified in first)
