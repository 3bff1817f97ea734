"""Checks that a built environment's files are whole, and shares their bytecode with others.

Compiling torch and transformers is most of a first import. Environments hold hard links to the same
source files, so one's bytecode is valid in another. Sharing it is safe: Python checks each `.pyc`
against its source, and replaces a stale one without writing through the link.
"""

import csv
import os
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import Distribution
from pathlib import Path

from compat.environments import cache
from compat.machine.interpreter import Interpreter

_BYTECODE_FOLDER = "__pycache__"
_ANY_SIZE = ""  # what a RECORD has for a file whose size it does not state


class Contents:
    """The files of some of an environment's packages, as each wheel's RECORD file lists them.

    There are tens of thousands, so their paths are kept as text: `Path` would be slow.
    """

    def __init__(self, environment: Interpreter, names: Collection[str]) -> None:
        self._site_packages = environment.site_packages
        self._files: dict[str, list[tuple[str, str]]] = {}  # by package: each file's path and size
        self._stores: dict[str, Path] = {}  # by package: where its shared bytecode is kept
        store = cache.bytecode_store() / environment.version
        for name, version, distribution in environment.installed:
            if name in names:
                self._files[name] = _recorded_files(distribution)
                self._stores[name] = store / f"{name}-{version}"

    def damaged(self) -> list[str]:
        """Return the packages that list no files, or have one that is absent or the wrong size."""
        # Two wheels may ship the same path. Either one's size is then right.
        sizes: dict[str, set[str]] = defaultdict(set)
        for files in self._files.values():
            for path, size in files:
                sizes[path].add(size)
        return [
            name
            for name, files in self._files.items()
            if not files or not all(self._is_whole(path, sizes[path]) for path, _ in files)
        ]

    def _is_whole(self, path: str, right_sizes: set[str]) -> bool:
        try:
            size = os.lstat(f"{self._site_packages}/{path}").st_size
        except OSError:
            return _BYTECODE_FOLDER in path  # Python writes missing bytecode again
        return _ANY_SIZE in right_sizes or str(size) in right_sizes

    def borrow_bytecode(self) -> None:
        """Link in the bytecode that other environments compiled for the same releases."""
        for store in self._stores.values():
            for parent, _, names in os.walk(store):
                folder = Path(self._site_packages, Path(parent).relative_to(store))
                with suppress(OSError):  # sharing only saves time, so it may fail
                    folder.mkdir(exist_ok=True)
                    for name in names:
                        os.link(f"{parent}/{name}", f"{folder}/{name}")

    def share_bytecode(self) -> None:
        """Link the bytecode that this environment has compiled into the store."""
        for name, files in self._files.items():
            folders = {path.rpartition("/")[0] for path, _ in files if path.endswith(".py")}
            folders.discard("")  # the top folder's bytecode belongs to many packages
            for folder in folders:
                with suppress(OSError):  # most folders were never imported, and have none
                    self._share_folder(f"{folder}/{_BYTECODE_FOLDER}", self._stores[name])

    def _share_folder(self, folder: str, store: Path) -> None:
        """Link one folder's new `.pyc` files into a package's store."""
        with os.scandir(f"{self._site_packages}/{folder}") as listing:
            bytecode = [file for file in listing if file.name.endswith(".pyc")]
        for file in bytecode:
            if file.stat().st_nlink == 1:  # with a second link, it is in the store already
                stored = store / folder / file.name
                stored.parent.mkdir(parents=True, exist_ok=True)
                stored.unlink(missing_ok=True)
                os.link(file, stored)


def _recorded_files(distribution: Distribution) -> list[tuple[str, str]]:
    """Return the path and size of each file that a wheel put in site-packages."""
    rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
    # A row is a path, a hash and a size. Scripts, which lie outside the folder, start with "..".
    return [(row[0], row[2]) for row in rows if len(row) == 3 and not row[0].startswith("..")]
