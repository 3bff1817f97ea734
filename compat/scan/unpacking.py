"""Lets a wheel be scanned like a folder."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compat.errors import InputError

_LARGEST_SOURCE_MB = 500


@contextmanager
def as_folder(path: Path) -> Iterator[Path]:
    """Yield a folder with a wheel's Python files and metadata. Any other path stays as it is."""
    if path.suffix.lower() != ".whl" or not path.is_file():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="compat-scan-") as folder:
        _unpack(path, Path(folder))
        yield Path(folder)


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as wheel:
            members = [member for member in wheel.infolist() if _is_wanted(member.filename)]
            if not any(member.filename.endswith(".py") for member in members):
                raise InputError(f"{path}: no Python files in this wheel")
            if sum(member.file_size for member in members) > _LARGEST_SOURCE_MB * 2**20:
                raise InputError(f"{path}: more source than the limit of {_LARGEST_SOURCE_MB} MB")
            wheel.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a wheel, or a damaged one ({error})") from error


def _is_wanted(name: str) -> bool:
    return name.endswith((".py", ".dist-info/METADATA"))
