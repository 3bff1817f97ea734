"""What torch and its extensions were really compiled for, and whether each extension can load."""

import os
import platform
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from compat.facts import torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.machine import elf, fatbin
from compat.machine.interpreter import Interpreter
from compat.machine.snapshot import Extension
from compat_harness.versions import release

_TORCH_SYMBOL = re.compile(
    r"_Z(T[VISHW]|GV|Z)*N[KVRO]*(3c10|2at|5torch|6caffe2)|aoti_torch_|torch_"
)
_TORCH_LIBRARY = re.compile(r"lib(torch|c10)\w*\.so")
_SYSTEM_FOLDERS = (
    f"/usr/lib/{platform.machine()}-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/lib64",
    "/lib",
)
# Where each package's compiled module is, and the share of objects that makes a target general.
# FlashAttention 3 and xformers compile different files for different GPUs.
_MODULES = {
    "flash-attn": (("flash_attn_2_cuda", "flash_attn_cuda"), 0.5),
    "flash-attn-3": (("flash_attn_3/_C", "flash_attn_3_cuda"), 0.0),
    "xformers": (("xformers/_C",), 0.0),
}
# The releases that have such a module. xformers 0.0.36 has no attention kernels of its own.
COMPILED = {**dict.fromkeys(_MODULES, ""), "xformers": "<0.0.36"}


def version_file(folder: Path | None) -> dict[str, str]:
    """The strings assigned in a package's version.py, which is read as text and never run."""
    try:
        source = (folder / "version.py").read_text(errors="replace") if folder else ""
    except OSError:
        return {}
    return dict(re.findall(r"""^(\w+)(?::[^=\n]*)? *= *['"]([^'"]*)['"]""", source, re.MULTILINE))


def read_torch(folder: Path | None, version: str, system: str) -> TorchBuild:
    """`folder` is the `torch` package, and `version` what its metadata says."""
    values = version_file(folder)
    if not folder or "__version__" not in values:
        usual = torch_builds.usual_build(version, system)
        return replace(usual, problem="its files are missing or damaged")
    version, cuda = values["__version__"], values.get("cuda")
    if not cuda:
        return TorchBuild(
            version, "rocm" if "hip" in values else "xpu" if "xpu" in values else "cpu"
        )
    usual = torch_builds.usual_build(version, system, cuda)
    libraries = [folder / "lib" / name for name in ("libtorch_cuda.so", "libtorch_cuda_cu.so")]
    try:
        counts = [elf.cuda_objects(path) for path in libraries if path.exists()]
    except elf.UnreadableError as error:
        return replace(usual, problem=str(error))
    if kernels := fatbin.general_targets(max(counts, key=Counter.total, default=Counter()), 0.5):
        return TorchBuild(version, "cuda", cuda, kernels)
    return replace(usual, assumption=usual.assumption or "torch has its official wheel's kernels")


@dataclass(frozen=True)
class Linker:
    """Stands in for the dynamic linker of an environment in which torch is already imported."""

    environment: Interpreter
    torch: TorchBuild | None
    glibc: str | None

    def read(self, package: str) -> Extension:
        names, share = _MODULES[package]
        path = next(filter(None, map(self.environment.compiled_module, names)), None)
        if path is None:
            return Extension(faults=(f"has no compiled {names[0]} for this Python",))
        if self.environment.system != "linux":
            return Extension()
        try:
            kernels = fatbin.general_targets(elf.cuda_objects(path), share)
            return Extension(kernels, tuple(self._faults(elf.needs(path))))
        except elf.UnreadableError as error:
            return Extension(faults=(str(error),))

    def _faults(self, needs: elf.Needs) -> Iterator[str]:
        if self.glibc and needs.glibc > release(self.glibc):
            yield f"needs glibc {'.'.join(map(str, needs.glibc))}, and this system has {self.glibc}"
        if not self.torch:
            return
        if not self.torch.cuda and any("cuda" in library for library in needs.libraries):
            yield f"needs a CUDA build of torch, and this is {self.torch.label}"
            return
        wanted = [symbol for symbol in needs.symbols if _TORCH_SYMBOL.match(symbol)]
        if missing := sorted(
            s for s in wanted if self._exports and s.encode() not in self._exports
        ):
            names = ", ".join(map(_readable, missing[:3]))
            more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
            yield f"undefined symbol {names}{more}: it was built for another torch ({missing[0]})"
        for library in needs.libraries:
            if library.startswith("libcudart.so") and not self._can_find(library, needs):
                yield f"needs {library}, and torch brings CUDA {self.torch.cuda}"
        if lacking := self._lacking_in_libstdcxx(needs):
            yield f"needs a newer libstdc++, with {lacking[0]}"

    @cached_property
    def _exports(self) -> set[bytes]:
        """Empty if torch's libraries cannot be read, in which case no symbol is called missing."""
        folder = self.environment.package_folder("torch")
        places = [Path(self.environment.prefix, "lib"), *([folder / "lib"] if folder else [])]
        # conda keeps them in the prefix; one in torch's own folder wins.
        found = {
            p.name: p
            for place in places
            for p in place.glob("lib*.so")
            if _TORCH_LIBRARY.fullmatch(p.name)
        }
        with suppress(elf.UnreadableError):
            return set().union(*map(elf.exports, found.values()))
        return set()

    def _can_find(self, library: str, needs: elf.Needs) -> bool:
        loaded_by_torch = release(self.torch.cuda or "0")[0] if self.torch else 0
        if library.split(".")[2:3] == [str(loaded_by_torch)]:
            return True
        if self._copies(library, needs):
            return True
        with suppress(OSError):
            return f"/{library}\0".encode() in Path("/etc/ld.so.cache").read_bytes()
        return False

    def _copies(self, library: str, needs: elf.Needs) -> list[Path]:
        folders = [
            *needs.search_path,
            *os.environ.get("LD_LIBRARY_PATH", "").split(":"),
            f"{self.environment.prefix}/lib",
            f"{self.environment.base_prefix}/lib",
            *_SYSTEM_FOLDERS,
        ]
        paths = (Path(folder, library) for folder in folders if folder)
        return [path for path in paths if os.access(path, os.R_OK) and path.is_file()]

    def _lacking_in_libstdcxx(self, needs: elf.Needs) -> list[str]:
        """Which copy gets loaded depends on import order, so only what all of them lack counts."""
        copies = {path.resolve() for path in self._copies("libstdc++.so.6", needs)}
        contents = [path.read_bytes() for path in copies]
        wanted = needs.libstdcxx if contents else ()
        return [v for v in wanted if not any(f"{v}\0".encode() in each for each in contents)]


def _readable(symbol: str) -> str:
    """The qualified name in a mangled C++ symbol, without its arguments."""
    start = re.match(r"_Z\D*", symbol)
    rest, names = symbol[start.end() :] if start else "", []
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        names.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(names) or symbol
