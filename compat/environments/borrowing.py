"""Borrows packages from the user's own environment, for the matrix entry `"installed"`.

That environment is the *host*. Its build of a package may be on no index, as with a vendor's torch,
so the files are linked into the new environment instead of downloaded.
"""

import shutil
import stat
import zipfile
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compat.environments import sealing
from compat.errors import UnavailableError
from compat.machine.interpreter import Interpreter

_NO_EXTRA = ""
# Scripts are listed under "..", and a top-level __pycache__ belongs to no one package.
_NEVER_LINKED = {"..", "__pycache__"}
_COMPILED_SUFFIXES = {".so", ".pyd", ".dll", ".dylib"}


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
    stem = f"{name.replace('-', '_')}-{distribution.version}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {distribution.version}"]
    for key in ("Requires-Dist", "Provides-Extra"):
        lines += [f"{key}: {value}" for value in distribution.metadata.get_all(key) or ()]
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
    return path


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
    for source in _top_paths(distribution):
        _link_or_merge(source, site_packages / source.name, as_copy=as_copy)


def _top_paths(distribution: Distribution) -> list[Path]:
    """Return the files and folders that a distribution has directly in the host's site-packages."""
    top_names = {file.parts[0] for file in distribution.files or () if not file.is_absolute()}
    if not top_names:
        raise UnavailableError(f"the installed {distribution.name} does not list its files")
    paths = [Path(str(distribution.locate_file(name))) for name in top_names - _NEVER_LINKED]
    return [path for path in paths if path.exists()]


def _link_or_merge(source: Path, target: Path, *, as_copy: bool) -> None:
    """Link or copy `source` to `target`, or its children if `target` is already a real folder."""
    if target.exists():
        if source.is_dir() and not target.is_symlink():
            # Several distributions share a namespace package, such as nvidia/.
            for child in source.iterdir():
                _link_or_merge(child, target / child.name, as_copy=as_copy)
    elif not as_copy:
        target.symlink_to(source, target_is_directory=source.is_dir())
    elif source.is_dir():
        shutil.copytree(source, target, ignore_dangling_symlinks=True)
    else:
        shutil.copy2(source, target)
