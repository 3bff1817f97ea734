"""Reads what torch and its extensions were compiled for, and whether each extension can load.

An extension works only with the torch, CUDA and system libraries that it was built against, and its
metadata names none of those. So the files themselves are read. Nothing is imported or run.
"""

import os
import platform
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from compat.facts import torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.machine import elf
from compat.machine.file_memo import FileMemo
from compat.machine.interpreter import Interpreter
from compat.machine.nvidia import fatbin
from compat.machine.snapshot import Extension
from compat_harness.versions import minor, release

# A mangled C++ name in the namespace c10, at, torch or caffe2, or one of torch's C functions.
_TORCH_SYMBOL = re.compile(
    r"_Z(T[VISHW]|GV|Z)*N[KVRO]*(3c10|2at|5torch|6caffe2)|aoti_torch_|torch_"
)
_TORCH_LIBRARY = re.compile(r"lib(torch|c10)\w*\.so")
_NEEDS_CUDA_TORCH = re.compile(r"libcudart\.so|lib(torch|c10)_cuda")
_LIBSTDCXX_VERSION = re.compile(rb"((?:GLIBCXX|CXXABI)_[\w.]+)\0")
_TORCH_CUDA_LIBRARIES = ("libtorch_cuda.so", "libtorch_cuda_cu.so")  # old releases split it in two
# A line such as `cuda: Optional[str] = '12.8'`.
_STRING_ASSIGNMENT = re.compile(r"""^(\w+)(?::[^=\n]*)? *= *['"]([^'"]*)['"]""", re.MULTILINE)
_SYSTEM_FOLDERS = (
    f"/usr/lib/{platform.machine()}-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/lib64",
    "/lib",
)
_MOST_SYMBOLS_SHOWN = 3
# A binary counts as built for a GPU only if about this share of its kernels are.
_USUAL_SHARE = 0.5


@dataclass(frozen=True)
class _CompiledModule:
    """Where to find one package's extension, and how to judge it."""

    names: tuple[str, ...]  # the current name first, with slashes for dots
    share: float = _USUAL_SHARE  # of its kernels that a GPU must have, to count as supported
    releases: str = ""  # the range of releases that have it; empty for all


# FlashAttention 3 and xformers compile different files for different GPUs, so any share counts.
_MODULES = {
    "flash-attn": _CompiledModule(("flash_attn_2_cuda", "flash_attn_cuda")),
    "flash-attn-3": _CompiledModule(("flash_attn_3/_C", "flash_attn_3_cuda"), share=0),
    # From 0.0.36, xformers has no attention kernels of its own.
    "xformers": _CompiledModule(("xformers/_C",), share=0, releases="<0.0.36"),
}
# The packages that have an extension, each with the range of its releases that do.
COMPILED = {package: module.releases for package, module in _MODULES.items()}


def version_file(folder: Path | None) -> dict[str, str]:
    """Return the strings that a package's version.py assigns. It is read as text, never run."""
    if folder is None:
        return {}
    try:
        source = (folder / "version.py").read_text(errors="replace")
    except OSError:
        return {}
    return dict(_STRING_ASSIGNMENT.findall(source))


def read_torch(
    folder: Path | None, version: str, system: str, memo: FileMemo | None = None
) -> TorchBuild:
    """Return the build of torch that is in `folder`.

    `version` is what the metadata says. It is used only if torch's own files cannot be read.
    """
    stated = version_file(folder)
    if not folder or "__version__" not in stated:
        usual = torch_builds.usual_build(version, system)
        return replace(usual, problem="its files are missing or damaged")
    version = stated["__version__"]
    if cuda := stated.get("cuda"):
        return _read_cuda_torch(folder, version, cuda, system, memo or FileMemo(str(folder)))
    if "hip" in stated:
        tagged = torch_builds.usual_build(version).rocm  # which has the patch, as in "6.2.4"
        return TorchBuild(version, "rocm", rocm=tagged or minor(stated["hip"]))
    return TorchBuild(version, "xpu" if "xpu" in stated else "cpu")


def _read_cuda_torch(
    folder: Path, version: str, cuda: str, system: str, memo: FileMemo
) -> TorchBuild:
    """Return a CUDA build with the kernels in its library, or else those of the official wheel."""
    usual = torch_builds.usual_build(version, system, cuda)
    libraries = [folder / "lib" / name for name in _TORCH_CUDA_LIBRARIES]
    try:
        # For each library, how many pieces of GPU code it has for each architecture.
        counts = [_gpu_code_in(path, memo) for path in libraries if path.exists()]
    except elf.UnreadableError as error:
        return replace(usual, problem=str(error))
    largest = max(counts, key=Counter.total, default=Counter())
    if kernels := fatbin.general_targets(largest, _USUAL_SHARE):
        return TorchBuild(version, "cuda", cuda, kernels)
    return replace(usual, assumption=usual.assumption or "torch has its official wheel's kernels")


def _gpu_code_in(path: Path, memo: FileMemo) -> Counter[str]:
    return Counter(memo.answer("kernels", [path], lambda: elf.cuda_objects(path)))


@dataclass(frozen=True)
class Linker:
    """Predicts what the dynamic linker would make of an extension, once torch is imported."""

    environment: Interpreter
    torch: TorchBuild | None
    glibc: str | None
    memo: FileMemo

    def read(self, package: str) -> Extension:
        """Return the kernels of a package in `COMPILED`, and every reason it would fail to load."""
        module = _MODULES[package]
        path = next(filter(None, map(self.environment.compiled_module, module.names)), None)
        if path is None:
            return Extension(faults=(f"has no compiled {module.names[0]} for this Python",))
        if self.environment.system != "linux":  # only Linux's format can be read
            return Extension()
        return self.read_file(path, module.share)

    def read_file(self, path: Path, share: float = 0) -> Extension:
        """Return the kernels of any library, and how it misfits torch, CUDA and the system."""
        try:
            kernels = fatbin.general_targets(_gpu_code_in(path, self.memo), share)
            needs = self.needs_of(path)
        except elf.UnreadableError as error:
            return Extension(faults=(str(error),))
        return Extension(
            kernels, tuple(self._faults(needs)), links_torch=links_torch(needs.libraries)
        )

    def needs_of(self, path: Path) -> elf.Needs:
        """Return what a library needs. Its `symbols` are only those that torch fails to give it."""

        def read() -> dict[str, Any]:
            needs = elf.needs(path)
            return {**vars(needs), "symbols": self._missing_torch_symbols(needs)}

        fields = self.memo.answer("needs", [path, *self._torch_libraries], read)
        return elf.Needs(**{name: tuple(values) for name, values in fields.items()})

    def finds(self, library: str, needs: elf.Needs) -> bool:
        """Say whether a library is in one of the places where the linker looks."""
        # The system's list of libraries holds each path as a C string.
        is_listed = f"/{library}\0".encode() in self._system_libraries
        return is_listed or bool(self._copies_of(library, needs))

    @cached_property
    def _system_libraries(self) -> bytes:
        with suppress(OSError):
            return Path("/etc/ld.so.cache").read_bytes()
        return b""

    def _faults(self, needs: elf.Needs) -> Iterator[str]:
        """Yield each need that is not met, in words that follow the package's name."""
        if self.glibc and needs.glibc > release(self.glibc):
            yield f"needs glibc {'.'.join(map(str, needs.glibc))}, and this system has {self.glibc}"
        if not self.torch:
            return
        if not self.torch.cuda and any(map(_NEEDS_CUDA_TORCH.match, needs.libraries)):
            yield f"needs a CUDA build of torch, and this is {self.torch.label}"
            return  # any further fault would only follow from this one
        if needs.symbols:
            yield _describe_missing_symbols(needs.symbols)
        for library in needs.libraries:
            if library.startswith("libcudart.so") and not self._finds_cuda_runtime(library, needs):
                yield f"needs {library}, and torch brings CUDA {self.torch.cuda}"
        if lacking := self._missing_libstdcxx_versions(needs):
            yield f"needs a newer libstdc++, with {lacking[0]}"

    def _missing_torch_symbols(self, needs: elf.Needs) -> list[str]:
        wanted = [symbol for symbol in needs.symbols if _TORCH_SYMBOL.match(symbol)]
        # If torch's libraries cannot be read, no symbol can be called missing.
        if not wanted or not self._torch_exports:
            return []
        return sorted(symbol for symbol in wanted if symbol.encode() not in self._torch_exports)

    @cached_property
    def _torch_exports(self) -> set[bytes]:
        """Return the symbols that torch's libraries define, or none if one cannot be read."""
        with suppress(elf.UnreadableError):
            return set().union(*map(elf.exports, self._torch_libraries))
        return set()

    @cached_property
    def _torch_libraries(self) -> list[Path]:
        # conda keeps the libraries in the environment's lib/. A copy in torch's own folder wins.
        folders = [Path(self.environment.prefix, "lib")]
        if torch_folder := self.environment.package_folder("torch"):
            folders.append(torch_folder / "lib")
        libraries = {
            path.name: path
            for folder in folders
            for path in folder.glob("lib*.so")
            if _TORCH_LIBRARY.fullmatch(path.name)
        }
        return sorted(libraries.values())

    def _finds_cuda_runtime(self, library: str, needs: elf.Needs) -> bool:
        """Say whether a runtime such as "libcudart.so.12" is loaded already, or can be found."""
        loaded_by_torch = release(self.torch.cuda or "0")[0] if self.torch else 0
        return library.split(".")[2:3] == [str(loaded_by_torch)] or self.finds(library, needs)

    def _missing_libstdcxx_versions(self, needs: elf.Needs) -> list[str]:
        """Return the versions of libstdc++ that an extension needs, and no copy of it offers.

        Which copy gets loaded depends on the order of imports, so one good copy is enough.
        """
        paths = {path.resolve() for path in self._copies_of("libstdc++.so.6", needs)}
        offered: set[str] = set()
        for path in paths:
            offered.update(self.memo.answer("versions", [path], partial(_versions_in, path)))
        return [version for version in needs.libstdcxx if paths and version not in offered]

    def _copies_of(self, library: str, needs: elf.Needs) -> list[Path]:
        """Return every copy of a library in the folders where the linker may look."""
        folders = [
            *needs.search_path,
            *os.environ.get("LD_LIBRARY_PATH", "").split(":"),
            f"{self.environment.prefix}/lib",
            f"{self.environment.base_prefix}/lib",
            *_SYSTEM_FOLDERS,
        ]
        paths = (Path(folder, library) for folder in folders if folder)
        return [path for path in paths if os.access(path, os.R_OK) and path.is_file()]


def links_torch(libraries: Iterable[str]) -> bool:
    """Say whether some of these libraries are torch's."""
    return any(map(_TORCH_LIBRARY.fullmatch, libraries))


def _versions_in(libstdcxx: Path) -> list[str]:
    return sorted({name.decode() for name in _LIBSTDCXX_VERSION.findall(libstdcxx.read_bytes())})


def _describe_missing_symbols(missing: Sequence[str]) -> str:
    """Word the fault. One symbol is also given mangled, as Python's own error would show it."""
    names = ", ".join(map(_demangle, missing[:_MOST_SYMBOLS_SHOWN]))
    if len(missing) > _MOST_SYMBOLS_SHOWN:
        names += f" and {len(missing) - _MOST_SYMBOLS_SHOWN} more"
    return f"undefined symbol {names}: it was built for another torch ({missing[0]})"


def _demangle(symbol: str) -> str:
    """Return the name in a mangled C++ symbol, such as "c10::Error" for "_ZN3c105ErrorC2E"."""
    prefix = re.match(r"_Z\D*", symbol)
    if not prefix:
        return symbol
    rest, parts = symbol[prefix.end() :], []
    while length := re.match(r"\d+", rest):  # each part is its length, and then its letters
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(parts) or symbol
