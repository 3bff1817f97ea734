"""Lists and parses the files of the code base that is being scanned."""

import ast
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from compat.errors import InputError
from compat.files import source_files
from compat.scan import notebooks
from compat.wheels import summary, syntax
from compat.wheels.model import Module

_LARGEST_FILE_MB = 5
_LARGEST_NOTEBOOK_MB = 50  # most of a notebook is its pictures
# The made-up package that holds every file. No real import can name it.
_ROOT_PACKAGE = "<project>"
_UNREAD_MODULE = Module(open=True)  # it may have any attribute


@dataclass(frozen=True)
class SourceFile:
    """One Python file or notebook of the project."""

    path: Path
    shown: str  # its path as the output gives it
    module: str  # a unique name made from its path, such as `<project>.src.app.model`
    importable: str  # the name in an absolute import, such as `app.model`; files may share one

    @property
    def is_package(self) -> bool:
        return self.path.stem == "__init__"

    @property
    def is_notebook(self) -> bool:
        return self.path.suffix.lower() == ".ipynb"

    @property
    def package(self) -> str:
        """Return the package at which the file's relative imports start."""
        return self.module if self.is_package else self.module.rpartition(".")[0]


def python_files(path: Path) -> list[SourceFile]:
    """Return the files to scan at a path. Raise `InputError` if there are none."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [_describe_file(path, path.parent)]
    files = [_describe_file(found, path) for found in source_files(path, (".py", ".ipynb"))]
    if not files:
        raise InputError(f"{path}: no Python files here")
    return files


def _describe_file(path: Path, scanned_folder: Path) -> SourceFile:
    relative = path.relative_to(scanned_folder)
    # Dots and colons separate the parts of a name, so a part must hold neither.
    # A notebook keeps its suffix, since a module beside it may have the same name.
    stem = relative if path.suffix.lower() == ".ipynb" else relative.with_suffix("")
    parts = [part.replace(".", "_").replace(":", "_") for part in stem.parts]
    importable_parts = [path.stem]
    for folder in path.absolute().parents:
        if not os.path.isfile(folder / "__init__.py"):
            break
        importable_parts.insert(0, folder.name)
    return SourceFile(
        path=path,
        shown=relative.as_posix(),
        module=_module_name([_ROOT_PACKAGE, *parts]),
        importable=_module_name(importable_parts),
    )


def _module_name(parts: list[str]) -> str:
    return ".".join(parts).removesuffix(".__init__")


class Project:
    """The files of a code base, and what each of them defines once it has been read.

    It is a `resolve.Source`, so names can be followed through it as through a release. The import
    names in `library_names` never mean one of its files, even if it has a `transformers.py`.
    """

    def __init__(self, files: list[SourceFile], library_names: frozenset[str]) -> None:
        self.files = files
        self.skipped: dict[str, str] = {}  # for each file that could not be read, the reason
        self.notebooks: dict[SourceFile, notebooks.Notebook] = {}  # those that have been read
        self._summaries: dict[str, Module] = {}
        self._files_by_name = {file.module: file for file in files}
        for file in (file for file in files if not file.is_notebook):
            if file.importable.partition(".")[0] not in library_names:
                self._files_by_name.setdefault(file.importable, file)
        self.tops = frozenset(name.partition(".")[0] for name in self._files_by_name)

    def read(self) -> Iterator[tuple[SourceFile, ast.Module]]:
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

    def _parse(self, file: SourceFile) -> ast.Module:
        """Parse a file, and summarise it if this is the first time."""
        limit_mb = _LARGEST_NOTEBOOK_MB if file.is_notebook else _LARGEST_FILE_MB
        if file.path.stat().st_size > limit_mb * 2**20:
            raise ValueError(f"larger than the limit of {limit_mb} MB")
        source = file.path.read_bytes()
        if file.is_notebook:
            self.notebooks[file] = notebooks.read(source)
            source = "\n".join(self.notebooks[file].lines).encode()
        tree = syntax.parse(source)
        if file.module not in self._summaries:
            self._summaries[file.module] = summary.summarise(tree, file.module, file.package)
        return tree

    @property
    def skipped_cells(self) -> dict[str, str]:
        """Return the reason for each notebook cell that was left out."""
        return {
            f"{file.shown}, cell {number}": "not Python"
            for file, notebook in self.notebooks.items()
            for number in notebook.unreadable_cells
        }

    def file_of(self, module: str) -> SourceFile | None:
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
