"""Which compiled code runs on which GPU, and which driver runs which CUDA.

Sources: torch 2.14.1's torch/cuda/__init__.py, and NVIDIA's CUDA compatibility guide.
"""

import re
from collections.abc import Iterable

from compat_harness.versions import release

# The floor is per major: any 12.x runtime works on a driver for 12.0.
DRIVER_FLOORS = {11: "450.80.02", 12: "525.60.13", 13: "580"}
_JETSONS = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1)}
_JETSONS_COVERED_FROM = {(7, 2): (13, 2), (8, 7): (13, 2)}
_KERNEL = re.compile(r"(sm|compute)_(\d+)(\d)([af]?)")


def cuda_major_of_driver(version: str) -> int | None:
    majors = [major for major, floor in DRIVER_FLOORS.items() if release(version) >= release(floor)]
    return max(majors, default=None)


def kernel_for(kernels: Iterable[str], capability: str, cuda: str | None = None) -> str | None:
    """The code that this GPU would run: machine code (`sm_80`) before PTX (`compute_80`)."""
    usable = [each for each in kernels if _runs(each, release(capability), release(cuda or "0"))]
    return max(usable, key=lambda each: each.startswith("sm_"), default=None)


def _runs(kernel: str, gpu: tuple[int, ...], cuda: tuple[int, ...]) -> bool:
    match = _KERNEL.fullmatch(kernel)
    if not match:
        return False
    kind, built_for, suffix = match[1], (int(match[2]), int(match[3])), match[4]
    if built_for == gpu or {built_for, gpu} == {(10, 1), (11, 0)}:  # 10.1 was renamed 11.0
        return True
    if suffix == "a" or built_for > gpu:
        return False
    if kind == "compute" and not suffix:
        return True
    if built_for in _JETSONS or (gpu in _JETSONS and cuda < _JETSONS_COVERED_FROM.get(gpu, (99,))):
        return False
    return built_for[0] == gpu[0]


def is_too_old_for(kernels: Iterable[str], capability: str) -> bool:
    """Of a GPU with no kernel: whether the build dropped it, rather than predates it."""
    matches = filter(None, map(_KERNEL.fullmatch, kernels))
    return all((int(each[2]), int(each[3])) > release(capability) for each in matches)


def named(kernels: Iterable[str]) -> str:
    return ", ".join(kernels).replace(", sm_", ", ")
