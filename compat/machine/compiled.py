"""Finds every installed package that links to torch or CUDA, and reads whether it would load.

A package may ship variants of one library, for several versions of CUDA or FFmpeg, and pick one. So
a library is at fault only if all its variants are. Only Linux's format is read.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from compat.machine import binaries, elf
from compat.machine.binaries import Linker
from compat.machine.snapshot import Extension

# A line of a RECORD file, which lists a wheel's files, for a shared library.
_LIBRARY_LINE = re.compile(r"^([^,\n]*\.so(?:\.[\d.]+)?),", re.MULTILINE)
_CUDA_LIBRARY = re.compile(r"lib(cudart|cublas|cudnn|cufft|cusparse|cusolver|nvrtc|nccl)")
_OPENED_WHEN_USED = re.compile(rb"(libcublas\.so\.\d+)\0")
# These come with the GPU's driver or with Python, so their absence says nothing about a package.
_NOT_THE_PACKAGES = re.compile(r"libcuda\.|libnv(idia|cuvid)|libpython|ld-linux")
# torch itself, and the libraries and compilers that it brings.
_PARTS_OF_TORCH = re.compile(r"torch|(pytorch-)?triton.*|nvidia-.*|cuda-.*|rocm.*")
_VERSION_IN_NAME = re.compile(r"\d+|\..*")


def read(linker: Linker) -> dict[str, Extension]:
    """Return what was read of each such package, except those that have an attention path."""
    if linker.environment.system != "linux":
        return {}
    libraries = _libraries_by_package(linker)
    shipped = {path.name for paths in libraries.values() for path in paths}
    found = {}
    for package, paths in libraries.items():
        if package in binaries.COMPILED or _PARTS_OF_TORCH.fullmatch(package):
            continue
        variants = defaultdict(list)
        for path in paths:
            if linker.memo.answer("matters", [path], partial(_uses_torch_or_cuda, path)):
                variants[_VERSION_IN_NAME.sub("", path.name)].append(_read(linker, path, shipped))
        if variants:
            found[package] = _combined([_best_of(choices) for choices in variants.values()])
    return found


def _libraries_by_package(linker: Linker) -> dict[str, list[Path]]:
    """Return each package's shared libraries. Of two packages with one name, the first counts."""
    environment = linker.environment
    libraries: dict[str, list[Path]] = {}
    for (name, _, found), record in zip(environment.installed, environment.records, strict=True):
        lines = [line for line in record.split("\n") if ".so" in line]  # most are not, by far
        names = _LIBRARY_LINE.findall("\n".join(lines))
        libraries.setdefault(name, [Path(str(found.locate_file(file))) for file in names])
    return libraries


def _uses_torch_or_cuda(path: Path) -> bool:
    try:
        needed = elf.libraries(path)
        links_cuda = any(map(_CUDA_LIBRARY.match, needed))
        return binaries.links_torch(needed) or links_cuda or elf.has_gpu_code(path)
    except elf.UnreadableError:
        return False  # it may be a linker's script, or data


def _read(linker: Linker, path: Path, shipped: set[str]) -> Extension:
    """Judge one library. One that some package ships counts as found: Python code may load it."""
    extension = linker.read_file(path)
    if extension.faults:
        return extension
    needs = linker.needs_of(path)

    def absent(libraries: Iterable[str]) -> Iterator[str]:
        for library in libraries:
            is_given = library in shipped or _NOT_THE_PACKAGES.match(library)
            is_torchs = binaries.links_torch([library]) or library.startswith("libcudart.")
            was_judged = is_torchs and linker.torch  # by `read_file`
            if not (is_given or was_judged or linker.finds(library, needs)):
                yield library

    if missing := list(absent(needs.libraries)):
        return replace(extension, faults=(f"needs {missing[0]}, which was not found",))
    if extension.kernels and not extension.links_torch:
        opened = partial(elf.names_in_text, path, _OPENED_WHEN_USED)
        later = linker.memo.answer("opens", [path], opened)
        if later and list(absent(later)) == later:
            return replace(extension, doubt=f"opens {later[-1]} on a GPU, which was not found")
    return extension


def _best_of(variants: list[Extension]) -> Extension:
    """Return the variants that load as one, or else the last, which is usually the newest."""
    loading = [variant for variant in variants if not variant.faults]
    return _combined(loading) if loading else variants[-1]


def _combined(parts: list[Extension]) -> Extension:
    """Return a package's libraries as one. If only a few fail, it may do without them."""
    faults = [fault for part in parts for fault in part.faults]
    doubts = [part.doubt for part in parts if part.doubt]
    failing = sum(bool(part.faults) for part in parts)
    is_for_another_torch = any(fault.startswith("undefined symbol") for fault in faults)
    if faults and not is_for_another_torch and failing * 2 < len(parts):
        doubts, faults = [f"has a part that {faults[0]}"], []
    return Extension(
        kernels=tuple(dict.fromkeys(kernel for part in parts for kernel in part.kernels)),
        faults=tuple(faults[:1]),
        doubt=doubts[0] if doubts else None,
        links_torch=any(part.links_torch for part in parts),
    )
