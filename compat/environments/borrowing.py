"""Borrows packages from the user's own environment, for the matrix entry `"installed"`.

That environment is the *host*. Its build of a package may be on no index, as with a vendor's torch,
so the files are linked into the new environment instead of downloaded.
"""

import zipfile
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compat.errors import UnavailableError
from compat.machine.interpreter import Interpreter

_NO_EXTRA = ""
# Scripts are listed under "..", and a top-level __pycache__ belongs to no one package.
_NEVER_LINKED = {"..", "__pycache__"}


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


def link(distribution: Distribution, site_packages: Path) -> None:
    """Make a distribution of the host importable from another environment's `site_packages`.

    Whole folders are linked, since compiled code finds its libraries from where it really is.
    """
    top_names = {file.parts[0] for file in distribution.files or () if not file.is_absolute()}
    if not top_names:
        raise UnavailableError(f"the installed {distribution.name} does not list its files")
    for name in top_names - _NEVER_LINKED:
        _link_or_merge(Path(str(distribution.locate_file(name))), site_packages / name)


def _link_or_merge(source: Path, target: Path) -> None:
    """Link `target` to `source`, or link their children if `target` is already a real folder."""
    if not target.exists():
        if source.exists():
            target.symlink_to(source, target_is_directory=source.is_dir())
    elif source.is_dir() and not target.is_symlink():
        # Several distributions share a namespace package, such as nvidia/.
        for child in source.iterdir():
            _link_or_merge(child, target / child.name)
