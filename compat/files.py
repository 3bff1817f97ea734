"""Reading users' files within a limit, and writing ours whole or not at all."""

import gzip
import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from compat.errors import InputError

_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages", "dist-packages"}


def read_bytes(path: Path, limit_mb: int) -> bytes:
    """`-` is standard input. A `.gz` file is unpacked."""
    too_large = InputError(f"{path}: larger than the limit of {limit_mb} MB")
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            if str(path) != "-" and path.stat().st_size > limit_mb * 2**20:
                raise too_large
            source = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file
            data = source.read(limit_mb * 2**20 + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if len(data) > limit_mb * 2**20:
        raise too_large
    return data


def read_output(path: Path, limit_mb: int) -> str:
    """What a command printed. PowerShell saves that as UTF-16, and a stray byte does no harm."""
    data = read_bytes(path, limit_mb)
    return data.decode(json.detect_encoding(data), errors="replace")


def read_text(path: Path, limit_mb: int) -> str:
    try:
        return read_bytes(path, limit_mb).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def cache_root() -> Path:
    from platformdirs import user_cache_path

    given = os.environ.get("COMPAT_CACHE_DIR")
    return Path(given).expanduser().absolute() if given else user_cache_path("compat")


def write_whole(path: Path, content: str | bytes) -> None:
    """A failure part-way leaves the earlier file as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def publishable(path: str) -> str:
    """A path that works from the current folder, and names no home folder."""
    if not Path(path).is_absolute():
        return path
    for base, label in ((Path.cwd(), "."), (Path.home(), "~")):
        if base.name and Path(path).is_relative_to(base):
            return f"{label}/{Path(path).relative_to(base).as_posix()}".removesuffix("/.")
    return path


def source_files(folder: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        folders[:] = sorted(each for each in folders if not _is_foreign(here / each))
        yield from (
            here / name
            for name in sorted(names)
            if name.lower().endswith(suffixes) and os.path.isfile(here / name)
        )


def _is_foreign(folder: Path) -> bool:
    """Environments, and what tools leave behind."""
    return (
        folder.name.startswith(".")
        or folder.name in _NOT_SOURCE
        or any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
        or (folder.name == "build" and any(folder.glob("lib*")))
    )
