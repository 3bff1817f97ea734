"""Seals a built environment, so that any later change to its files is seen.

Only each file's name, size and times are hashed, so checking a seal takes about as long as listing
the folder. Bytecode is left out, because every import adds some.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from compat.environments.spec import LARGE_FILE, Copies
from compat.files import write_whole

SEAL = "compat-environment.json"
BYTECODE_FOLDER = "__pycache__"

# A large file that other environments link to as well: its path, inode, size and time.
SharedFile = tuple[str, int, int, int]


@dataclass(frozen=True)
class Seal:
    """A record of what an environment held when it was complete, kept as a file in it."""

    pins: dict[str, str]  # the exact versions that it was built for
    copies: Copies
    origin: str  # a hash of the files on this machine that it was installed from
    files: str = ""  # a hash of its own files
    shared: tuple[SharedFile, ...] = ()  # its large files that are still hard links

    def write(self, folder: Path) -> None:
        """Seal the folder with the files that it holds now."""
        files, shared = _survey(folder, self.copies)
        seal = replace(self, files=files, shared=shared)
        write_whole(folder / SEAL, TypeAdapter(Seal).dump_json(seal))

    def matches(self, folder: Path) -> bool:
        """Say whether no file has been added to the folder, changed or removed."""
        try:
            return _survey(folder, self.copies)[0] == self.files
        except OSError:
            return False

    def changed_shared_files(self) -> list[str]:
        """Return the large files that were written to, from this environment or from any other."""
        changed = []
        for path, inode, size, modified in self.shared:
            # To delete or replace a link does nothing to the file that the others see.
            with suppress(OSError):
                now = os.lstat(path)
                if now.st_ino == inode and (now.st_size, now.st_mtime_ns) != (size, modified):
                    changed.append(path)
        return changed


def read(folder: Path) -> Seal | None:
    """Return a folder's seal, or None if it is absent or damaged."""
    try:
        return TypeAdapter(Seal).validate_json((folder / SEAL).read_bytes())
    except (OSError, ValueError):
        return None


def is_unchanged(file: SharedFile) -> bool:
    """Say whether a shared file is still there, and is as it was when it was sealed."""
    try:
        now = os.lstat(file[0])
    except OSError:
        return False
    return (now.st_ino, now.st_size, now.st_mtime_ns) == file[1:]


def renew(folder: Path) -> None:
    """Seal a folder again, after compat itself has added to it."""
    if seal := read(folder):
        seal.write(folder)


def unshare(folder: Path, copies: Copies) -> None:
    """Replace hard links by copies, so that writing to them changes nothing elsewhere."""
    for path, status in list(walk([folder])):
        is_hard_link = stat.S_ISREG(status.st_mode) and status.st_nlink > 1
        if is_hard_link and copies.includes(path, status.st_size):
            _replace_by_copy(Path(path))


def _replace_by_copy(file: Path) -> None:
    """Put a copy, with the same mode and times, in the place of a hard link."""
    # A draft that is renamed over the file would make ext4 write each copy to the disk at once.
    # So the link moves aside, and goes once it is closed: Windows cannot delete an open file.
    link = file.rename(file.with_name(f"{file.name}.link"))
    with link.open("rb") as original:
        with file.open("wb") as copy:
            shutil.copyfileobj(original, copy)
        # Taken after the copying, so that a write during it shows in the copy's time.
        status = os.fstat(original.fileno())
    link.unlink()
    file.chmod(stat.S_IMODE(status.st_mode))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))  # or its .pyc would be stale


def walk(roots: Iterable[Path]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the path and status of the roots and all below them, bytecode aside, in fixed order."""
    pending = sorted(map(str, roots))
    while pending:
        path = pending.pop()
        status = os.lstat(path)
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            names = sorted(os.listdir(path))  # noqa: PTH208 (`Path` is slow for so many files)
            pending += [f"{path}{os.sep}{name}" for name in names if name != BYTECODE_FOLDER]


def _survey(folder: Path, copies: Copies) -> tuple[str, tuple[SharedFile, ...]]:
    """Return the hash of an environment's files, and the large ones that it shares."""
    # Of the plain files at the top, such as the seal itself, Python reads only this one.
    roots = [path for path in folder.iterdir() if path.is_dir() or path.name == "pyvenv.cfg"]
    lines, shared = [], []
    for path, status in walk(roots):
        if stat.S_ISDIR(status.st_mode):
            lines.append(path)  # its times move whenever bytecode is written
            continue
        is_copy = copies.includes(path, status.st_size)
        # No program can set ctime back. But each new link moves it, so it serves only for copies.
        changed = status.st_ctime_ns if is_copy else 0
        lines.append(f"{path} {status.st_mode} {status.st_size} {status.st_mtime_ns} {changed}")
        if not is_copy and status.st_size >= LARGE_FILE:
            shared.append((path, status.st_ino, status.st_size, status.st_mtime_ns))
    return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest(), tuple(shared)
