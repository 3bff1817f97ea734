"""Holds the files of one release on this machine: as a whole zip file, or in parts."""

import json
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Protocol

from compat.errors import UnavailableError
from compat.files import write_whole
from compat.wheels import zipped
from compat.wheels.packing import DAMAGE_ERRORS
from compat.wheels.zipped import Fetch, Member

WHOLE, IN_PARTS = ".zip", ".parts"  # the endings of the two kinds of file

# Takes a wheel's file name, and returns the way to read that wheel on the index.
OpenWheel = Callable[[str], Fetch]

_PARALLEL_REQUESTS = 8
_WRITING = threading.Lock()  # threads that read two releases may come to write the same part


class Store(Protocol):
    """The files of one release."""

    def entries(self) -> Iterator[tuple[str, int, int]]:
        """Yield the name, checksum and size of each file."""

    def read(self, name: str) -> bytes:
        """Return a file's content. Raise `UnavailableError` if it cannot be had."""

    def prepare(self, names: Iterable[str]) -> None:
        """Get ready to read these files, which is quicker than fetching them one by one."""


class WholeFile:
    """A release that was downloaded, as a zip file that is laid out like a wheel."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def entries(self) -> Iterator[tuple[str, int, int]]:
        """Yield the name, checksum and size of each file."""
        return ((entry.filename, entry.CRC, entry.file_size) for entry in self._zip.infolist())

    def read(self, name: str) -> bytes:
        """Return a file's content."""
        with _discarded_if_damaged(self._path):
            return self._zip.read(name)

    def prepare(self, names: Iterable[str]) -> None:
        """Do nothing, as every file is here."""

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        with _discarded_if_damaged(self._path):
            return zipfile.ZipFile(self._path)


class Parts:
    """A release of which only the files that were asked for are here.

    Each file is kept under its checksum, so that the releases which did not change it share one
    copy. Without `open_wheel`, no further file can be fetched.
    """

    def __init__(self, path: Path, open_wheel: OpenWheel | None = None) -> None:
        self._path = path
        self._open_wheel = open_wheel

    @staticmethod
    def begin(path: Path, wheel: str, fetch: Fetch) -> None:
        """Read a wheel's table of contents, and save it at `path`."""
        try:
            members = zipped.read_contents(fetch)
        except DAMAGE_ERRORS as error:
            raise UnavailableError(f"{wheel} cannot be read: {error}") from error
        write_whole(path, json.dumps({"wheel": wheel, "members": members}))

    def entries(self) -> Iterator[tuple[str, int, int]]:
        """Yield the name, checksum and size of each file."""
        return ((member.name, member.checksum, member.size) for member in self._members.values())

    def read(self, name: str) -> bytes:
        """Return a file's content, fetching it if need be."""
        self.prepare([name])
        member = self._members[name]
        with _discarded_if_damaged(self._part(member)):
            return zipped.unpack(member, self._part(member).read_bytes())

    def prepare(self, names: Iterable[str]) -> None:
        """Fetch those of these files that are not here."""
        members = (self._members[name] for name in names)
        absent = [member for member in members if not self._part(member).exists()]
        if not absent:
            return
        if self._open_wheel is None:
            raise UnavailableError(f"{absent[0].name} is not in the cache")
        fetch = self._open_wheel(self._contents[0])
        groups = zipped.neighbourhoods(absent)
        if len(groups) == 1:
            self._save(fetch, groups[0])
            return

        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            list(pool.map(lambda group: self._save(fetch, group), groups))

    def stands_for_a_download(self) -> bool:
        """Say whether these are all the parts of a compiled wheel. A pure one is kept whole."""
        try:
            wheel, members = self._contents
        except UnavailableError:
            return False
        sources = [member for name, member in members.items() if name.endswith(".py")]
        has_all = all(self._part(member).exists() for member in sources)
        return has_all and not wheel.endswith("-none-any.whl")

    def _save(self, fetch: Fetch, neighbours: Sequence[Member]) -> None:
        # A table that does not fit the wheel is of another wheel with the same name.
        with _discarded_if_damaged(self._path):
            for member, packed in zipped.read_packed(fetch, list(neighbours)):
                try:
                    with _WRITING:
                        write_whole(self._part(member), packed)
                except OSError as error:
                    raise UnavailableError(error.strerror or str(error)) from error

    def _part(self, member: Member) -> Path:
        return self._path.parent / "parts" / f"{member.checksum:08x}-{member.size}"

    @property
    def _members(self) -> dict[str, Member]:
        return self._contents[1]

    @cached_property
    def _contents(self) -> tuple[str, dict[str, Member]]:
        """Return the wheel's file name, and its files by name."""
        with _discarded_if_damaged(self._path, ValueError, KeyError, TypeError, FileNotFoundError):
            saved = json.loads(self._path.read_bytes())
            return saved["wheel"], {row[0]: Member(*row) for row in saved["members"]}


@contextmanager
def _discarded_if_damaged(path: Path, *signs_of_damage: type[Exception]) -> Iterator[None]:
    """Delete a file of the cache if reading fails, so that the next run fetches it again."""
    damage: tuple[type[Exception], ...] = (*DAMAGE_ERRORS, *signs_of_damage)
    try:
        yield
    except damage as error:
        path.unlink(missing_ok=True)
        raise UnavailableError("the cached copy was damaged; run this again") from error
