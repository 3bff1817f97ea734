"""The files of a built environment: whether they are whole, and their shared bytecode.

Environments hold hard links to the same source files, so one's bytecode is valid in another.
Python checks each against its source, and replaces a stale one without writing through the link.
"""

import csv
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from compat.environments import cache
from compat.machine.interpreter import Interpreter

_BYTECODE = "__pycache__"


class Contents:
    """Of the distributions `names`, which came from wheels."""

    def __init__(self, environment: Interpreter, names: Collection[str]) -> None:
        self._site = environment.site_packages
        self._records: dict[str, list[list[str]]] = {}
        self._stores: dict[str, Path] = {}
        for name, version, distribution in environment.installed:
            if name in names:
                rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
                self._records[name] = [r for r in rows if len(r) == 3 and r[0][:2] != ".."]
                self._stores[name] = (
                    cache.bytecode_store() / environment.version / f"{name}-{version}"
                )

    def damaged(self) -> list[str]:
        """Those with a file that is absent, or not of its recorded size."""
        sizes: dict[str, set[str]] = {}  # two wheels may ship one file
        for path, _, size in (row for rows in self._records.values() for row in rows):
            sizes.setdefault(path, set()).add(size)

        def is_whole(path: str) -> bool:
            try:
                size = os.lstat(f"{self._site}/{path}").st_size
                return not sizes[path].isdisjoint(("", str(size)))
            except OSError:
                return _BYTECODE in path

        return [
            n
            for n, rows in self._records.items()
            if not (rows and all(is_whole(r[0]) for r in rows))
        ]

    def borrow_bytecode(self) -> None:
        for store in self._stores.values():
            for parent, _, names in os.walk(store):
                folder = Path(self._site, Path(parent).relative_to(store))
                with suppress(OSError):  # it is only an economy
                    folder.mkdir(exist_ok=True)
                    for name in names:
                        os.link(f"{parent}/{name}", f"{folder}/{name}")

    def share_bytecode(self) -> None:
        for name, rows in self._records.items():
            for folder in {path.rpartition("/")[0] for path, *_ in rows if path.endswith(".py")} - {
                ""
            }:
                with suppress(OSError), os.scandir(f"{self._site}/{folder}/{_BYTECODE}") as files:
                    fresh = [f for f in files if f.name.endswith(".pyc") and f.stat().st_nlink == 1]
                    for file in fresh:
                        kept = self._stores[name] / folder / _BYTECODE / file.name
                        kept.parent.mkdir(parents=True, exist_ok=True)
                        kept.unlink(missing_ok=True)
                        os.link(file, kept)
