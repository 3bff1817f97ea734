"""The folder of built environments: who may use one, what it costs, and pruning."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from compat.files import cache_root, write_whole

KEY_LENGTH = 20
_SEAL = "compat-environment.json"


def wheel_store() -> Path:
    """Stands in for uv's own cache when files cannot be hard-linked from that."""
    return cache_root() / "compat-wheels"


def flash_store() -> Path:
    """The Python half of each flash-attn release that has been emulated."""
    return cache_root() / "compat-flash-attn"


def bytecode_store() -> Path:
    return cache_root() / "compat-bytecode"


def progress_store() -> Path:
    """The journals of recent sweeps, for `--resume`."""
    return cache_root() / "compat-progress"


@dataclass(frozen=True)
class Entry:
    """One environment. It is trusted only once sealed, and has one user at a time."""

    key: str

    @property
    def folder(self) -> Path:
        return cache_root() / "environments" / self.key

    @contextmanager
    def held(self, *, wait: bool = True) -> Iterator[None]:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.with_suffix(".lock"), timeout=-1 if wait else 0):
            yield

    def seal(self, pins: dict[str, str], packages: dict[str, str], flawed: dict[str, str]) -> None:
        seal = {"pins": pins, "packages": packages, "flawed": flawed}
        write_whole(self.folder / _SEAL, json.dumps(seal))

    def sealed(self, part: str) -> dict[str, str] | None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return dict(json.loads((self.folder / _SEAL).read_bytes())[part])
        return None

    @property
    def last_used(self) -> datetime:
        return datetime.fromtimestamp(self.folder.stat().st_mtime)

    def remove(self) -> None:
        # The seal goes first, so that a removal cut short leaves nothing that is trusted.
        (self.folder / _SEAL).unlink(missing_ok=True)
        if self.folder.exists():
            shutil.rmtree(self.folder)


def entries() -> list[Entry]:
    names = (path.name for path in cache_root().glob("environments/*"))
    found = [Entry(name) for name in names if re.fullmatch(f"[0-9a-f]{{{KEY_LENGTH}}}", name)]
    return sorted(found, key=lambda entry: entry.last_used, reverse=True)


@dataclass(frozen=True)
class Usage:
    """In bytes. A shared file is hard-linked, with uv's cache or between environments."""

    own: int
    shared: int


def usage(folders: Iterable[Path]) -> Usage:
    own, shared = 0, {}
    for parent, _, names in (step for folder in folders for step in os.walk(folder)):
        for name in names:
            with suppress(FileNotFoundError):
                file = Path(parent, name).lstat()
                if file.st_nlink > 1:
                    shared[file.st_ino] = file.st_size
                else:
                    own += file.st_size
    return Usage(own, sum(shared.values()))


def prune() -> tuple[int, int]:
    """Remove every environment that is not in use. Returns how many went, and how many stay."""
    removed = busy = 0
    for entry in entries():
        try:
            with entry.held(wait=False):
                entry.remove()
            removed += 1
        except Timeout:
            busy += 1
    if not busy:
        for store in (wheel_store(), flash_store(), bytecode_store()):
            shutil.rmtree(store, ignore_errors=True)
    return removed, busy
