"""Writes a bump's moves into the user's matrix file, for `compat bump --write`.

A move replaces one exact version of a package in the file's `[packages]` table. The file is the
user's own and is under version control, so no other byte may change: comments, quotes, line
endings and a byte order mark all stay.
"""

from collections.abc import Iterable
from typing import Any

import tomlkit
from packaging.utils import canonicalize_name
from packaging.version import Version
from tomlkit.items import String

from compat.files import write_whole
from compat.gate.moves import Move
from compat.matrix.loading import Matrix
from compat_harness.versions import is_version

_BYTE_ORDER_MARK = "\ufeff"


def write_moves(matrix: Matrix, moves: Iterable[Move]) -> None:
    """Replace the moved pins in the file that the matrix was read from."""
    path = matrix.path.resolve()  # a symbolic link must stay one
    text = path.read_bytes().decode("utf-8")  # reading it as text would change its line endings
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    document = tomlkit.parse(text.removeprefix(mark))
    for move in moves:
        _move_pin(document["packages"], move)
    write_whole(path, mark + tomlkit.dumps(document))


def _move_pin(packages: Any, move: Move) -> None:
    """Change one package's value in the `[packages]` table, which is a string or a list."""
    # The file may spell `my-lib` as `My_Lib`.
    key = next(key for key in packages if canonicalize_name(key) == move.package)
    axis = packages[key]
    if isinstance(axis, list):
        for position, entry in enumerate(axis):
            if _is_pin_of(entry, move.old):
                axis[position] = _with_version(entry, move.new)
    elif _is_pin_of(axis, move.old):
        packages[key] = _with_version(axis, move.new)


def _is_pin_of(entry: String, version: str) -> bool:
    written = _version_in(entry)
    return is_version(written) and Version(written) == Version(version)


def _with_version(entry: String, version: str) -> String:
    """Return the entry with another version, and the same operator, spaces and quotes."""
    has_single_quotes = entry.as_string().startswith("'")
    return tomlkit.string(entry.replace(_version_in(entry), version), literal=has_single_quotes)


def _version_in(entry: str) -> str:
    return entry.strip().removeprefix("==").strip()
