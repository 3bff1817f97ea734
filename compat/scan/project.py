"""Lists and parses the files of the code base that is being scanned.

A `Project` is also a `resolve.Source`, so names can be followed through its own modules in the same
way as through a release of a library. `has`, `module`, `exporters` and `tops` (the top-level import
names) are that interface. A file's *summary* is a `Module`: the names that it defines and imports.
"""

import ast
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from compat.errors import InputError
from compat.files import source_files
from compat.history import summary, syntax
from compat.history.model import Module

_LARGEST_FILE_MB = 5
# The made-up package that holds every file. No real import can name it.
_ROOT_PACKAGE = "<project>"
_UNREAD_MODULE = Module(open=True)  # it may have any attribute


@dataclass(frozen=True)
class File:
    """One Python file of the project."""

    path: Path
    shown: str  # its path as the output gives it
    module: str  # a unique name made from its path, such as `<project>.src.app.model`
    importable: str  # the name in an absolute import, such as `app.model`; files may share one

    @property
    def package(self) -> str:
        """Return the package at which the file's relative imports start."""
        return self.module if self.path.stem == "__init__" else self.module.rpartition(".")[0]


def python_files(path: Path) -> list[File]:
    """Return the files to scan at a path. Raise `InputError` if there are none."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [_describe_file(path, path.parent)]
    files = [_describe_file(file_path, path) for file_path in source_files(path, (".py",))]
    if not files:
        raise InputError(f"{path}: no Python files here")
    return files


def _describe_file(path: Path, scanned_folder: Path) -> File:
    """Work out the names of one file."""
    relative = path.relative_to(scanned_folder)
    # Dots and colons separate the parts of a name, so a part must hold neither.
    parts = [part.replace(".", "_").replace(":", "_") for part in relative.with_suffix("").parts]
    importable_parts = [path.stem]
    for folder in path.absolute().parents:
        if not os.path.isfile(folder / "__init__.py"):
            break
        importable_parts.insert(0, folder.name)
    return File(
        path=path,
        shown=relative.as_posix(),
        module=_module_name([_ROOT_PACKAGE, *parts]),
        importable=_module_name(importable_parts),
    )


def _module_name(parts: list[str]) -> str:
    return ".".join(parts).removesuffix(".__init__")


class Project:
    """The files of a code base, and what each of them defines once it has been read.

    `library_names` are the library's import names. They never mean a file of the project, even
    if it has a `transformers.py` of its own.
    """

    def __init__(self, files: list[File], library_names: frozenset[str]) -> None:
        self.files = files
        self.skipped: dict[str, str] = {}  # for each file that could not be read, the reason
        self._summaries: dict[str, Module] = {}
        self._files_by_name = {file.module: file for file in files}
        for file in files:
            if file.importable.partition(".")[0] not in library_names:
                self._files_by_name.setdefault(file.importable, file)
        self.tops = frozenset(name.partition(".")[0] for name in self._files_by_name)

    def read(self) -> Iterator[tuple[File, ast.Module]]:
        """Yield each file with its syntax tree, and note those that cannot be read in `skipped`.

        Every call parses the files anew, since the trees of a large project would fill the memory.
        """
        for file in self.files:
            if file.shown in self.skipped:
                continue
            try:
                tree = self._parse(file)
            except (OSError, *syntax.UNREADABLE) as error:
                self.skipped[file.shown] = _reason_for(error)
            else:
                yield file, tree

    def _parse(self, file: File) -> ast.Module:
        """Parse a file, and summarise it if this is the first time."""
        if file.path.stat().st_size > _LARGEST_FILE_MB * 2**20:
            raise ValueError(f"larger than the limit of {_LARGEST_FILE_MB} MB")
        tree = syntax.parse(file.path.read_bytes())
        if file.module not in self._summaries:
            self._summaries[file.module] = summary.summarise(tree, file.module, file.package)
        return tree

    def file_of(self, module: str) -> File | None:
        """Return the file that has this unique or importable name."""
        return self._files_by_name.get(module)

    def has(self, module: str) -> bool:
        """Say whether a module or a top-level package is the project's own."""
        return module in self._files_by_name or module in self.tops

    def module(self, name: str) -> Module:
        """Return what a module defines. A folder, or a file that was not read, may define all."""
        file = self.file_of(name)
        return self._summaries.get(file.module, _UNREAD_MODULE) if file else _UNREAD_MODULE

    def exporters(self, package: str, name: str) -> list[str]:
        """Return no modules: the exports that a lazy package gathers are not followed here."""
        return []


def _reason_for(error: BaseException) -> str:
    """Say why a file could not be read, without repeating its path."""
    if isinstance(error, SyntaxError):
        message = error.msg or str(error)
        return f"line {error.lineno}: {message}" if error.lineno else message
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error)
