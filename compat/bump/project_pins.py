"""Lets `compat bump` work on a project's own pins: those of its lock file, now or at a git ref."""

import os
import shlex
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from compat.bump.moves import applied
from compat.errors import InputError
from compat.facts import tomllib
from compat.files import decoded_output
from compat.index.listing import Index
from compat.matrix.axes import Axes
from compat.matrix.loading import Matrix
from compat.matrix.values import LOCKED, MAXIMUM, MINIMUM
from compat.requirements.project import PYPROJECT
from compat.trials.search import Move
from compat_harness.known import listed
from compat_harness.versions import admits, is_version


def with_locked_versions(matrix: Matrix) -> tuple[Matrix, dict[str, str]]:
    """Return the matrix with an exact version for each "locked", and those versions."""
    axes = matrix.settings.packages
    locked = {name: matrix.files.locked_version(name) for name in axes if LOCKED in axes[name]}
    moves = [Move(name, LOCKED, version) for name, version in locked.items()]
    return applied(matrix, moves), locked


def command_to_move_lock(matrix: Matrix, moves: Sequence[Move]) -> tuple[str, str]:
    """Return what to do to the project's own files to make these moves: words, and any command."""
    file = matrix.files.pin_file
    pins = [f"{move.package}=={move.new}" for move in moves]
    upgrades = [word for pin in pins for word in ("--upgrade-package", pin)]
    source = file.with_suffix(".in")
    words = f"To move {file}"
    if outside := [move.package for move in moves if not _is_in_declared_range(matrix, move)]:
        words = f"Widen the project's range of {' and '.join(outside)}, and then move {file}"
    if file.name == "uv.lock":
        return words, shlex.join(["uv", "lock", *upgrades])
    if file.name == "poetry.lock":  # it takes the newest release in the range, and no version
        return words, shlex.join(["poetry", "update", "--lock", *(move.package for move in moves)])
    if file.name.startswith("pylock") or source.is_file():
        declared = source if source.is_file() else file.with_name(PYPROJECT)
        return words, shlex.join(
            ["uv", "pip", "compile", str(declared), "-o", str(file), *upgrades]
        )
    return f"Set {' and '.join(pins)} in {file}", ""


def _is_in_declared_range(matrix: Matrix, move: Move) -> bool:
    if move.package not in matrix.files.direct_dependencies():
        return True
    with suppress(InputError):  # several ranges
        return admits(matrix.files.declared_range(move.package), move.new)
    return True


@dataclass(frozen=True)
class Proposal:
    """How the working tree's pins differ from those at `--base`.

    `moves` are those of the axes and of the packages that the project names itself. `followers` are
    the other packages that moved in the lock file, most often because those did.
    """

    base: Matrix  # it reads the base's files, and has the old version of each move as an axis
    now: Matrix
    moves: list[Move]
    followers: list[Move]

    def matrix_after(self, moves: Sequence[Move]) -> Matrix:
        """Return the matrix to try: with all the moves, it has the working tree's lock."""
        moved = applied(self.base, moves)
        is_whole = set(moves) == set(self.moves)
        return replace(moved, read_text=self.now.read_text) if is_whole else moved

    def of_followers(self) -> "Proposal":
        """Return the followers as a proposal of their own, on top of the moves."""
        old_pins = {move.package: move.old for move in self.followers}
        return Proposal(
            applied(self.base, self.moves).pinned(old_pins), self.now, self.followers, []
        )


def proposal_of(matrix: Matrix, ref: str, index: Index) -> Proposal:
    """Return what the working tree changes of the project's pins, against a git ref."""
    base = replace(matrix, read_text=_reader_at(ref, matrix.folder))
    moves = []
    for package in matrix.settings.packages:
        if change := _change_of_axis(base, matrix, package, index):
            entry, move = change
            base = applied(base, [Move(package, entry, move.old)])
            moves.append(move)
    old_lock, new_lock = base.files.lock, matrix.files.lock
    others = [
        Move(package, old_lock[package], new)
        for package, new in new_lock.items()
        if old_lock.get(package, new) != new and package not in matrix.settings.packages
    ]
    direct = matrix.files.direct_dependencies()
    named = [move for move in others if move.package in direct]
    if not moves and not named:
        named = others
    base = base.pinned({move.package: move.old for move in named})
    return Proposal(base, matrix, [*moves, *named], [move for move in others if move not in named])


def _change_of_axis(
    base: Matrix, now: Matrix, package: str, index: Index
) -> tuple[str, Move] | None:
    """Return the first entry of an axis that means another version at the base, with that move."""
    entries = now.settings.packages[package]
    for keyword in (LOCKED, MAXIMUM, MINIMUM):
        if keyword in entries:
            old, new = (
                Axes({}, index.judged, str, files=side.files).from_project(package, keyword)
                for side in (base, now)
            )
            if old != new:
                return keyword, Move(package, old, new)
    new_pin = max(filter(is_version, entries), key=Version, default=None)
    old_pin = max(_pins_in_matrix_file(base, package), key=Version, default=None)
    if new_pin and old_pin and Version(old_pin) != Version(new_pin):
        return new_pin, Move(package, old_pin, new_pin)
    return None


def _pins_in_matrix_file(base: Matrix, package: str) -> list[str]:
    """Return an axis's exact versions in the base's own matrix file, if it has a sound one."""
    with suppress(InputError, tomllib.TOMLDecodeError, AttributeError, TypeError):
        axes = tomllib.loads(base.read_text(base.path)).get("packages", {})
        entries = {str(canonicalize_name(name)): listed(axis) for name, axis in axes.items()}
        versions = [entry.removeprefix("==").strip() for entry in entries.get(package, ())]
        return [str(Version(version)) for version in versions if is_version(version)]
    return []


def _reader_at(ref: str, folder: Path) -> Callable[[Path], str]:
    """Return a function that gives a file's text at a git ref."""
    commit = _git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if commit is None:
        raise InputError(f"--base {ref}: no such commit in a git repository here; fetch it first")

    def read_text(file: Path) -> str:
        relative = Path(os.path.relpath(file, folder)).as_posix()
        content = _git(folder, "cat-file", "blob", f"{commit.decode().strip()}:./{relative}")
        if content is None:
            raise InputError(f"--base {ref}: has no {relative}")
        return decoded_output(content)

    return read_text


def _git(folder: Path, *arguments: str) -> bytes | None:
    """Return what a git command prints, or None if it fails."""
    try:
        finished = subprocess.run(["git", *arguments], cwd=folder, capture_output=True)
    except OSError:
        raise InputError("--base needs git, which was not found") from None
    return None if finished.returncode else finished.stdout
