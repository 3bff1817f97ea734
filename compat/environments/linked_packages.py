"""Borrows packages from the user's own environment, for a version that is given as "installed".

That build may be on no index, as with a vendor's torch, so its files are linked and not downloaded.
Windows lets few users make symbolic links. Without them the files are mirrored, by hard links or
copies. A mirror does not follow the original, so it is checked before each reuse.
"""

import json
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compat.environments import sealing, solver
from compat.errors import UnavailableError
from compat.machine.interpreter import Interpreter

_NO_EXTRA = ""
# Scripts are listed under "..", and a top-level __pycache__ belongs to no one package.
_NEVER_LINKED = {"..", "__pycache__"}
_COMPILED_SUFFIXES = {".so", ".pyd", ".dll", ".dylib"}
# In site-packages: one line for each mirrored file, with its path in the host and its stamp.
_MIRRORED = "compat-mirrored.jsonl"


def with_dependencies(names: Iterable[str], host: Interpreter) -> dict[str, Distribution]:
    """Return these distributions of the host and all they need, such as torch's CUDA libraries."""
    installed = host.distributions()
    found: dict[str, Distribution] = {}
    pending = [(name, _NO_EXTRA) for name in names]
    visited = set()
    while pending:
        name, extra = pending.pop()
        if (name, extra) in visited or name not in installed:
            continue
        visited.add((name, extra))
        found[name] = installed[name]
        pending.extend(_dependencies(installed[name], extra, host))
    return found


def _dependencies(
    distribution: Distribution, extra: str, host: Interpreter
) -> Iterator[tuple[str, str]]:
    """Yield each package and extra that a distribution needs when it is asked for with `extra`."""
    markers = {"extra": extra, "python_version": host.version.rpartition(".")[0]}
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate(markers):
            for its_extra in (_NO_EXTRA, *requirement.extras):
                yield canonicalize_name(requirement.name), its_extra


def write_stand_in(name: str, distribution: Distribution, folder: Path) -> Path:
    """Write a wheel that holds only metadata, so that the resolver sees what this build needs."""
    requirements = distribution.metadata.get_all("Requires-Dist") or ()
    extras = distribution.metadata.get_all("Provides-Extra") or ()
    return solver.write_stand_in(folder, name, distribution.version, requirements, extras)


def is_pure(distribution: Distribution) -> bool:
    """Say whether a distribution has no compiled code, so that a copy of it works anywhere.

    Compiled code finds its libraries from where it really is, so its folders can only be linked.
    """
    return not any(_COMPILED_SUFFIXES & set(file.suffixes) for file in distribution.files or ())


def files_of(distribution: Distribution) -> list[Path]:
    """Return every file that `link` takes from the host for this distribution."""
    found = sealing.walk(_top_paths(distribution))
    return [Path(path) for path, status in found if not stat.S_ISDIR(status.st_mode)]


def link(distribution: Distribution, site_packages: Path, *, as_copy: bool = False) -> None:
    """Make a distribution of the host importable from another environment's `site_packages`."""
    for original in _top_paths(distribution):
        for source, target in _missing_from_target(original, site_packages / original.name):
            if not as_copy:
                with suppress(OSError):
                    target.symlink_to(source, target_is_directory=source.is_dir())
                if not target.exists():  # Wine reports success, and makes nothing
                    _mirror(source, target, site_packages / _MIRRORED)
            elif source.is_dir():
                shutil.copytree(source, target, ignore_dangling_symlinks=True)
            else:
                shutil.copy2(source, target)


def has_stale_mirror(site_packages: Path) -> bool:
    """Say whether the host has changed a file since it was mirrored, as a reinstall does."""
    record = site_packages / _MIRRORED
    if not record.exists():
        return False
    try:
        mirrored = map(json.loads, record.read_bytes().splitlines())
        return any(_stamp(source) != stamp for source, stamp in mirrored)
    except (OSError, ValueError):  # the host's file is gone, or the record is damaged
        return True


def _top_paths(distribution: Distribution) -> list[Path]:
    """Return the files and folders that a distribution has directly in the host's site-packages."""
    top_names = {file.parts[0] for file in distribution.files or () if not file.is_absolute()}
    if not top_names:
        raise UnavailableError(f"the installed {distribution.name} does not list its files")
    paths = [Path(str(distribution.locate_file(name))) for name in top_names - _NEVER_LINKED]
    return [path for path in paths if path.exists()]


def _missing_from_target(source: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each file or whole folder of `source` that `target` lacks, with where it belongs."""
    if not target.exists():
        if source.exists():
            yield source, target
    elif source.is_dir() and not target.is_symlink():
        # Several distributions share a namespace package, such as nvidia/.
        for child in source.iterdir():
            yield from _missing_from_target(child, target / child.name)


def _mirror(source: Path, target: Path, record: Path) -> None:
    """Mirror a file or a folder, and add its files to the record."""
    with record.open("a", encoding="utf-8") as lines:

        def mirror_file(original: str, copy: str) -> None:
            lines.write(json.dumps([original, _stamp(original)]) + "\n")
            try:
                os.link(original, copy)
            except OSError:  # the host is on another drive, or belongs to another user
                shutil.copy2(original, copy)

        if source.is_dir():
            # The host rewrites its bytecode at any time, which would make the mirror seem stale.
            bytecode = shutil.ignore_patterns("__pycache__")
            shutil.copytree(source, target, ignore=bytecode, copy_function=mirror_file)
        else:
            mirror_file(str(source), str(target))


def _stamp(path: str) -> list[int]:
    """Return a file's size and the time of its last change."""
    status = Path(path).stat()
    return [status.st_size, status.st_mtime_ns]
