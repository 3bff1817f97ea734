"""Opens one downloaded release, and answers what its modules hold.

A module is parsed into its *summary* (a `model.Module`) only when that is asked for. Questions
about the whole release search its text, since parsing all of transformers would take far longer.
Every answer is kept on disk by a `Memo`. A summary says which names the module defines and imports.
"""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path

from compat.errors import UnavailableError
from compat.history.memo import Memo
from compat.history.model import Module
from compat.history.packing import DAMAGE_ERRORS

# The text between the brackets of `__all__ = [...]` or `__all__.extend([...])`.
_ALL_LIST = re.compile(rb"\n__all__\b[^=(\n]*[=(]\s*[\[(]([^\])]*)")
_QUOTED_NAME = re.compile(rb"[\"'](\w+)[\"']")
# A class or function that transformers exports because of its decorator.
_EXPORTED_BY_DECORATOR = re.compile(rb"\n@(?:requires|export)\((?s:.*?)\n(?:class|def) (\w+)")
# transformers gathers no exports from the files whose names start like this.
_NEVER_EXPORTING = ("convert_", "modular_")


class Archive:
    """One release of a package, as a zip file that is laid out like a wheel."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._memo = Memo(path)
        self._summaries: dict[str, Module] = {}

    # Which modules there are

    @cached_property
    def tops(self) -> frozenset[str]:
        """Return the top-level import names, such as "transformers"."""
        return frozenset(module for module in self._stamps if "." not in module)

    @property
    def modules(self) -> list[str]:
        """Return the full name of every module and package."""
        return list(self._stamps)

    def has(self, module: str) -> bool:
        """Say whether the release has a module or package of this name."""
        return module in self._stamps

    @cached_property
    def _stamps(self) -> dict[str, str]:
        """Return each module's *stamp*, "FILENAME CHECKSUM", which identifies its source.

        A compiled module, and a folder with no `__init__.py`, have no source and an empty stamp.
        """
        return self._memo.for_release("files", self._list_stamps)

    def _list_stamps(self) -> dict[str, str]:
        """Work out the stamps from the zip file's table of contents."""
        stamps: dict[str, str] = {}
        for entry in self._zip.infolist():
            *folders, filename = entry.filename.split("/")
            # A folder with a dot in its name, such as `x.dist-info`, cannot be imported.
            if not filename.endswith((".py", ".so", ".pyd")) or "." in "".join(folders):
                continue
            parts = [*folders, filename.partition(".")[0]]
            for length in range(1, len(parts) + 1):
                stamps.setdefault(_module_name(parts[:length]), "")
            if filename.endswith(".py"):
                stamps[_module_name(parts)] = f"{entry.filename} {entry.CRC:x}-{entry.file_size}"
        return stamps

    def _filename(self, module: str) -> str:
        """Return the path of a module's source inside the zip, or "" if it has none."""
        return self._stamps.get(module, "").rpartition(" ")[0]

    # What one module holds

    def source(self, module: str) -> bytes:
        """Return the source of a module. It is empty if there is none."""
        filename = self._filename(module)
        with self._discarded_if_damaged():
            return self._zip.read(filename) if filename else b""

    def module(self, name: str) -> Module:
        """Return the summary of a module that the release has."""
        if name not in self._summaries:
            key = f"{name} {self._stamps[name]}"
            self._summaries[name] = self._memo.for_content(key, lambda: self._summarise(name))
        return self._summaries[name]

    def _summarise(self, module: str) -> Module:
        """Parse a module. One that cannot be read is *open*: it may have any attribute."""
        # Imported late, because a run that finds everything in the memo needs neither.
        from compat.history import summary, syntax

        filename = self._filename(module)
        if not filename:
            is_folder = any(other.startswith(f"{module}.") for other in self._stamps)
            return Module(open=not is_folder)
        package = module if filename.endswith("/__init__.py") else module.rpartition(".")[0]
        try:
            return summary.summarise(syntax.parse(self.source(module)), module, package)
        except syntax.UNREADABLE:
            return Module(open=True)

    def mentions(self, module: str, word: str) -> bool:
        """Say whether the source of a module has this text, other than inside a longer word."""
        if not self.has(module):
            return False
        pattern = rf"(?<!\w){re.escape(word)}(?!\w)".encode(errors="replace")
        key = f"{self._stamps[module]} {word}"
        return self._memo.for_content(key, lambda: bool(re.search(pattern, self.source(module))))

    # Searches of the whole release

    @property
    def exported(self) -> list[str]:
        """Return every name that some module exports, in its `__all__` or by a decorator."""
        return list(self._exporters_by_name)

    def exporters(self, package: str, name: str) -> list[str]:
        """Return the modules below `package` that export a name."""
        modules = self._exporters_by_name.get(name, "").split()
        return [module for module in modules if module.startswith(f"{package}.")]

    @cached_property
    def _exporters_by_name(self) -> dict[str, str]:
        """Return the modules that export each name, as one string with spaces between them."""
        return self._memo.for_release("exports", self._index_exports)

    def _index_exports(self) -> dict[str, str]:
        """Search every module for its exports."""
        exporters: dict[str, str] = {}
        for module, source in _all_sources(self).items():
            if not module.rpartition(".")[2].startswith(_NEVER_EXPORTING):
                for name in _exported_names(source):
                    exporters[name] = f"{exporters.get(name, '')} {module}"
        return exporters

    def mentioning(self, word: str) -> list[str]:
        """Return the modules whose source has this word."""

        def search() -> list[str]:
            literal = re.escape(word.encode(errors="replace"))
            # This means `\bword\b`. A pattern that starts with a literal is searched much faster.
            pattern = re.compile(literal + rb"\b(?<!\w" + literal + rb")")
            sources = _all_sources(self)
            return [module for module, source in sources.items() if pattern.search(source)]

        return self._memo.for_release(f"word {word}", search)

    def defining(self, name: str, *, indented: bool = False) -> list[str]:
        """Return the modules that seem to define a name: at the top, or in a class if indented."""
        word = re.escape(name)
        indent = "    " if indented else ""
        pattern = rf"\n{indent}(?:(?:class|def) {word}\b|{word}(?::[^=\n]+)? = )".encode()

        def search() -> list[str]:
            modules = self.mentioning(name)
            return [module for module in modules if re.search(pattern, b"\n" + self.source(module))]

        return self._memo.for_release(f"defining {pattern!r}", search)

    # The zip file

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        with self._discarded_if_damaged():
            return zipfile.ZipFile(self.path)

    @contextmanager
    def _discarded_if_damaged(self) -> Iterator[None]:
        """Delete the file if reading it fails, so that the next run downloads it again."""
        try:
            yield
        except DAMAGE_ERRORS as error:
            self.path.unlink(missing_ok=True)
            raise UnavailableError("the cached copy was damaged; run this again") from error


def _module_name(parts: list[str]) -> str:
    return ".".join(parts).removesuffix(".__init__")


def _exported_names(source: bytes) -> set[str]:
    listed = _QUOTED_NAME.findall(b" ".join(_ALL_LIST.findall(source)))
    decorated = _EXPORTED_BY_DECORATOR.findall(source)
    return {name.decode() for name in (*listed, *decorated)}


@lru_cache(maxsize=1)  # one release at a time: that of transformers is 60 MB of text
def _all_sources(archive: Archive) -> dict[str, bytes]:
    return {module: archive.source(module) for module in archive.modules}
