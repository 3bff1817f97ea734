"""Gives a matrix the project's own pins and ranges, so that it need not repeat them."""

import os
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from compat.errors import InputError, unknown
from compat.machine import interpreter
from compat.matrix.schema import ProjectTable, Settings
from compat.matrix.values import FROM_FILE
from compat.requirements import pyproject, reading
from compat.requirements.model import Dependency
from compat.requirements.project import LOCKS, PYPROJECT, ProjectFolder
from compat.requirements.target import Target

_PYTHON_VERSION = re.compile(r"\d\.\d+(\.\d+)?")


@dataclass(frozen=True)
class ProjectFiles:
    """The files beside one matrix. `read_text` gives them from the disk, or from a git ref."""

    folder: Path
    settings: Settings
    read_text: Callable[[Path], str] = reading.read_file

    @property
    def table(self) -> ProjectTable:
        """The matrix's `[project]`, or an empty one."""
        return self.settings.project or ProjectTable()

    @cached_property
    def pin_file(self) -> Path:
        """The file that "locked" reads: the matrix's `lock`, or else the likeliest one."""
        if self.table.lock:
            return self._path(self.table.lock)
        if files := self._project.pin_files():
            return files[0]
        names = ", ".join([*LOCKS, "requirements.txt"])
        raise InputError(f'"locked" needs one of {names} beside the matrix')

    def locked_version(self, package: str) -> str:
        """Return a package's one version, or raise an error that names the file and the package."""
        return self._project.read(self.pin_file).version_of(package)

    def declared_range(self, package: str) -> SpecifierSet:
        """Return the range in the first file that names a package, or raise if none does."""
        if declaration := self._project.declaring(package):
            return declaration.range_of(package)
        files = " or ".join(declaration.origin for declaration in self._project.declarations())
        raise InputError(f"{files or PYPROJECT}: does not name {package}")

    @cached_property
    def lock(self) -> dict[str, str]:
        """The versions that are to stay. There are none unless the matrix has `lock`."""
        return self._project.read(self.pin_file).pins() if self.table.lock else {}

    def direct_dependencies(self) -> set[str]:
        """Return the packages that the project itself names, outside its lock file."""
        return {
            entry.name
            for declaration in self._project.declarations()
            if Path(declaration.origin) != self.pin_file
            for entry in declaration.installed
        }

    def requirements(self) -> tuple[str, ...]:
        """Return all that `[project]` installs, with each `-r` file and each group spelt out."""
        lines = [line for line in self.table.install if not line.startswith(FROM_FILE)]
        entries = [
            entry
            for file in self._requirement_files
            for entry in self._project.read(file).installed
        ]
        lines += [self._as_requirement(entry) for entry in [*entries, *self._group_entries()]]
        return tuple(dict.fromkeys(lines))

    @cached_property
    def _requirement_files(self) -> list[Path]:
        lines = [line for line in self.table.install if line.startswith(FROM_FILE)]
        return [self._path(line.removeprefix(FROM_FILE)) for line in lines]

    @cached_property
    def _options(self) -> list[str]:
        """The groups and extras that are installed, which may choose a version."""
        extras: list[str] = []
        for line in self.table.install:
            address, _, listed = line.partition("[")
            is_path = address.startswith("file:")
            if is_path and Path(url2pathname(urlsplit(address).path)) == self.folder.resolve():
                extras += filter(None, map(str.strip, listed.rstrip("]").split(",")))
        return [*self.table.groups, *extras]

    @cached_property
    def _target(self) -> Target:
        """The Python that the environments get, on this machine's platform."""
        python = self.settings.install.python or platform.python_version()
        if "/" in python or "\\" in python:
            python = interpreter.inspect(python).version
        version = _PYTHON_VERSION.search(python)
        return Target.here(version[0] if version else None)

    def _path(self, name: str) -> Path:
        """Return a file's path as messages show it: from the current folder, if it can be."""
        path = self.folder / Path(name).expanduser()
        return Path(os.path.relpath(path)) if path.is_relative_to(Path.cwd()) else path

    @cached_property
    def _project(self) -> ProjectFolder:
        return ProjectFolder(
            self._path("."), self._target, self._options, self._requirement_files, self.read_text
        )

    def _group_entries(self) -> list[Dependency]:
        if not self.table.groups:
            return []
        main = self._path(PYPROJECT)
        entries = reading.read(main, self._target, read_text=self.read_text).entries
        known = {
            canonicalize_name(name)
            for name in pyproject.options_in(reading.read_toml(main, self.read_text))
        }
        known |= {canonicalize_name(entry.option) for entry in entries if entry.option}
        wanted = set(map(canonicalize_name, self.table.groups))
        for group in sorted(wanted - known):
            raise InputError(f"{main}: {unknown('group', group, sorted(known) or ['none'])}")
        return [
            entry for entry in entries if entry.option and canonicalize_name(entry.option) in wanted
        ]

    def _as_requirement(self, entry: Dependency) -> str:
        """Return an entry for uv. The lock holds its own pins, so that an axis can move them."""
        extras = f"[{','.join(entry.extras)}]" if entry.extras else ""
        if entry.address:
            return f"{entry.name}{extras} @ {self._as_address(entry.address)}"
        is_held_by_lock = entry.version and self.lock.get(entry.name) == entry.version
        return f"{entry.name}{extras}" if is_held_by_lock else entry.requirement

    def _as_address(self, address: str) -> str:
        if "://" not in address:
            return (self.folder / address).resolve().as_uri()
        is_bare_repository = address.startswith("http") and address.endswith(".git")
        return f"git+{address}" if is_bare_repository else address
