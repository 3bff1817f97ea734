"""`installed` packages: the host's own build, linked into an environment instead of downloaded."""

import zipfile
from collections.abc import Iterable
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compat.errors import UnavailableError
from compat.machine.interpreter import Interpreter


def with_dependencies(names: Iterable[str], host: Interpreter) -> dict[str, Distribution]:
    """Those distributions and all that they need, such as torch's CUDA libraries."""
    installed = host.distributions()
    found: dict[str, Distribution] = {}
    queue, seen = [(name, "") for name in names], set()
    while queue:
        name, extra = item = queue.pop()
        if item in seen or name not in installed:
            continue
        seen.add(item)
        found[name] = installed[name]
        markers = {"extra": extra, "python_version": host.version.rpartition(".")[0]}
        for requirement in map(Requirement, installed[name].requires or ()):
            if not requirement.marker or requirement.marker.evaluate(markers):
                needed = canonicalize_name(requirement.name)
                queue += [(needed, each) for each in ("", *requirement.extras)]
    return found


def write_stand_in(name: str, distribution: Distribution, folder: Path) -> Path:
    """A wheel with only the metadata, so that the resolver sees this very build's needs."""
    stem = f"{name.replace('-', '_')}-{distribution.version}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {distribution.version}"]
    for key in ("Requires-Dist", "Provides-Extra"):
        lines += [f"{key}: {value}" for value in distribution.metadata.get_all(key) or ()]
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
    return path


def link(distribution: Distribution, site_packages: Path) -> None:
    """Link whole folders: compiled code finds its libraries relative to where it really is."""
    tops = {file.parts[0] for file in distribution.files or () if not file.is_absolute()}
    if not tops:
        raise UnavailableError(f"the installed {distribution.name} does not list its files")
    for top in tops - {"..", "__pycache__"}:
        _link(Path(str(distribution.locate_file(top))), site_packages / top)


def _link(source: Path, target: Path) -> None:
    if not target.exists():
        if source.exists():
            target.symlink_to(source, target_is_directory=source.is_dir())
    elif source.is_dir() and not target.is_symlink():  # a namespace package, such as nvidia/
        for child in source.iterdir():
            _link(child, target / child.name)
