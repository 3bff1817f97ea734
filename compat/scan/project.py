"""The code base under scan: its files, and its own modules as a source of names."""

import ast
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from compat.errors import InputError
from compat.files import source_files
from compat.history import summary, syntax
from compat.history.model import Module

LIMIT_MB = 5
_ROOT = "<project>"


@dataclass(frozen=True)
class File:
    """`module` is unique; other files import it as `importable`."""

    path: Path
    shown: str
    module: str
    importable: str

    @property
    def package(self) -> str:
        return self.module if self.path.stem == "__init__" else self.module.rpartition(".")[0]

    def tree(self) -> ast.Module:
        return syntax.parse(self.path.read_bytes())


class Project:
    def __init__(self, path: Path, libraries: frozenset[str]) -> None:
        """`libraries` are the import names that never mean a file of the project."""
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        base = path if path.is_dir() else path.parent
        self.files = [
            _file(each, base)
            for each in (source_files(path, (".py",)) if path.is_dir() else [path])
        ]
        if not self.files:
            raise InputError(f"{path}: no Python files here")
        self.skipped: dict[str, str] = {}
        self._modules: dict[str, Module] = {_ROOT: Module(open=True)}
        self._names = {
            each.importable: each
            for each in reversed(self.files)
            if each.importable.partition(".")[0] not in libraries
        }
        self._names.update({each.module: each for each in self.files})
        self.tops = frozenset(name.partition(".")[0] for name in self._names)

    def read(self) -> Iterator[tuple[File, ast.Module]]:
        """Each file that parses. Trees are not kept: those of a large project fill the memory."""
        for file in (each for each in self.files if each.shown not in self.skipped):
            try:
                if file.path.stat().st_size > LIMIT_MB * 2**20:
                    raise ValueError(f"larger than the limit of {LIMIT_MB} MB")
                tree = file.tree()
                if file.module not in self._modules:
                    self._modules[file.module] = summary.summarise(tree, file.module, file.package)
            except (OSError, *syntax.UNREADABLE) as error:
                line = getattr(error, "lineno", None)
                cause = getattr(error, "msg", None) or getattr(error, "strerror", None) or error
                self.skipped[file.shown] = f"line {line}: {cause}" if line else str(cause)
            else:
                yield file, tree

    def file_of(self, module: str) -> File | None:
        return self._names.get(module)

    def has(self, module: str) -> bool:
        return module in self._names or module in self.tops

    def module(self, name: str) -> Module:
        file = self._names.get(name)
        return self._modules.get(file.module if file else _ROOT, self._modules[_ROOT])

    def exporters(self, package: str, name: str) -> list[str]:
        return []


def _file(path: Path, base: Path) -> File:
    relative = path.relative_to(base)
    parts = [each.replace(".", "_").replace(":", "_") for each in relative.with_suffix("").parts]
    importable = [path.stem]
    for parent in path.absolute().parents:
        if not os.path.isfile(parent / "__init__.py"):
            break
        importable.insert(0, parent.name)
    module, name = (".".join(p).removesuffix(".__init__") for p in ([_ROOT, *parts], importable))
    return File(path, relative.as_posix(), module, name)
