"""One downloaded release. What is read from it is kept on disk, so that it is read once."""

import hashlib
import io
import pickle
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar, cast

from compat.errors import UnavailableError
from compat.files import write_whole
from compat.history.model import Module

T = TypeVar("T")
_READER = "1"  # raise it when a change to the readers outdates what they stored
_NOT_SHIPPED = {"tests", "test", "examples", "benchmarks", "docs", "scripts", "setup"}
_ALL = re.compile(rb"\n__all__\b[^=(\n]*[=(]\s*[\[(]([^\])]*)")
_MARKED = re.compile(rb"\n@(?:requires|export)\((?s:.*?)\n(?:class|def) (\w+)")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError)


def as_zip(filename: str, content: bytes, package: str) -> bytes:
    """A wheel as it is. Of an sdist, the Python files that it would install."""
    try:
        if filename.endswith(".whl"):
            zipfile.ZipFile(io.BytesIO(content)).close()
            return content
        files = {name.partition("/")[2]: data for name, data in _python_files(content)}
    except _DAMAGE as error:
        raise UnavailableError(f"{filename} is damaged") from error
    files = {name.removeprefix("src/"): data for name, data in files.items()}
    tops = {name.split("/")[0] for name in files if name.split("/")[1:] == ["__init__.py"]}
    module = package.replace("-", "_")
    tops = tops & {module} or {*(tops - _NOT_SHIPPED), f"{module}.py"}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in (name for name in files if name.split("/")[0] in tops):
            archive.writestr(name, files[name])
    return packed.getvalue()


def _python_files(sdist: bytes) -> Iterator[tuple[str, bytes]]:
    if zipfile.is_zipfile(io.BytesIO(sdist)):
        with zipfile.ZipFile(io.BytesIO(sdist)) as zipped:
            yield from ((n, zipped.read(n)) for n in zipped.namelist() if n.endswith(".py"))
        return
    with tarfile.open(fileobj=io.BytesIO(sdist)) as archive:
        for member in archive:
            if member.name.endswith(".py") and member.isfile():
                yield member.name, cast(io.BytesIO, archive.extractfile(member)).read()


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._modules: dict[str, Module] = {}

    def _remembered(self, key: str, compute: Callable[[], T], *, shared: bool = False) -> T:
        """A `shared` key stands for the same content in every release."""
        owner = "" if shared else f"{self.path.name} {self._stamp}"
        digest = hashlib.sha256(f"{owner} {key}".encode(errors="replace")).hexdigest()[:24]
        file = self.path.parent / f"read-{_READER}" / digest
        with suppress(Exception):  # damaged, it can raise anything; it is made again
            return cast(T, pickle.loads(file.read_bytes()))
        value = compute()
        with suppress(OSError):  # a cache that cannot be written only costs time
            write_whole(file, pickle.dumps(value))
        return value

    @cached_property
    def _stamp(self) -> int:
        return self.path.stat().st_mtime_ns

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            self.path.unlink(missing_ok=True)
            raise UnavailableError("the cached copy was damaged; run this again") from error

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        with self._reading():
            return zipfile.ZipFile(self.path)

    @cached_property
    def _files(self) -> dict[str, str]:
        """Each module's file and checksum. Empty for a folder or a compiled module."""

        def listing() -> dict[str, str]:
            files: dict[str, str] = {}
            for info in self._zip.infolist():
                *folders, name = info.filename.split("/")
                if name.endswith((".py", ".so", ".pyd")) and "." not in "".join(folders):
                    parts = [*folders, name.partition(".")[0]]
                    for length in range(1, len(parts) + 1):
                        files.setdefault(".".join(parts[:length]).removesuffix(".__init__"), "")
                    if name.endswith(".py"):
                        stamp = f"{info.filename} {info.CRC:x}-{info.file_size}"
                        files[".".join(parts).removesuffix(".__init__")] = stamp
            return files

        return self._remembered("files", listing)

    @cached_property
    def tops(self) -> frozenset[str]:
        return frozenset(name for name in self._files if "." not in name)

    @property
    def modules(self) -> list[str]:
        return list(self._files)

    def has(self, module: str) -> bool:
        return module in self._files

    def source(self, module: str) -> bytes:
        with self._reading():
            stamp = self._files.get(module)
            return self._zip.read(stamp.rpartition(" ")[0]) if stamp else b""

    def module(self, name: str) -> Module:
        if name not in self._modules:
            key = f"{name} {self._files[name]}"
            self._modules[name] = self._remembered(key, lambda: self._read(name), shared=True)
        return self._modules[name]

    def _read(self, name: str) -> Module:
        from compat.history import summary, syntax

        if not self._files[name]:
            return Module(open=not any(each.startswith(f"{name}.") for each in self._files))
        package = name if "/__init__.py " in self._files[name] else name.rpartition(".")[0]
        try:
            return summary.summarise(syntax.parse(self.source(name)), name, package)
        except syntax.UNREADABLE:
            return Module(open=True)

    @cached_property
    def _exports(self) -> dict[str, str]:
        def index() -> dict[str, str]:
            found: dict[str, str] = {}
            for module, source in _sources(self).items():
                # transformers leaves these two kinds of file out.
                if not module.rpartition(".")[2].startswith(("convert_", "modular_")):
                    listed = re.findall(rb"[\"'](\w+)[\"']", b" ".join(_ALL.findall(source)))
                    for name in {each.decode() for each in (*listed, *_MARKED.findall(source))}:
                        found[name] = f"{found.get(name, '')} {module}"
            return found

        return self._remembered("exports", index)

    @property
    def exported(self) -> list[str]:
        return list(self._exports)

    def exporters(self, package: str, name: str) -> list[str]:
        """The modules below `package` whose `__all__` has the name."""
        return [m for m in self._exports.get(name, "").split() if m.startswith(f"{package}.")]

    def mentioning(self, word: str) -> list[str]:
        """The modules whose source has this word."""

        def search() -> list[str]:
            text = word.encode(errors="replace")
            pattern = re.compile(re.escape(text) + rb"\b(?<!\w" + re.escape(text) + rb")")
            return [m for m, source in _sources(self).items() if pattern.search(source)]

        return self._remembered(f"word {word}", search)

    def defining(self, name: str, *, indented: bool = False) -> list[str]:
        """The modules that seem to define a name: at their top level, or else in a class."""
        word, indent = re.escape(name), "    " * indented
        pattern = rf"\n{indent}(?:(?:class|def) {word}\b|{word}(?::[^=\n]+)? = )".encode()
        return self._remembered(
            f"defining {pattern!r}",
            lambda: [
                m for m in self.mentioning(name) if re.search(pattern, b"\n" + self.source(m))
            ],
        )

    def mentions(self, module: str, word: str) -> bool:
        pattern = rf"(?<!\w){re.escape(word)}(?!\w)".encode(errors="replace")
        return self.has(module) and self._remembered(
            f"{self._files[module]} {word}",
            lambda: bool(re.search(pattern, self.source(module))),
            shared=True,
        )


@lru_cache(maxsize=1)  # a release of transformers is 60 MB of text
def _sources(archive: Archive) -> dict[str, bytes]:
    return {name: archive.source(name) for name in archive.modules}
