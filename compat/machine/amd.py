"""Reads AMD's GPUs from the files of Linux's compute driver, KFD. No library is loaded.

KFD has a node for each processor. A GPU's node states its target as a number: 90402 is gfx942.
"""

import os
from contextlib import suppress
from pathlib import Path

from compat.machine.snapshot import Driver, Gpu, GpuReading

NODES = Path("/sys/class/kfd/kfd/topology/nodes")
_BYTES_PER_MIB = 2**20


def read(nodes: Path = NODES) -> GpuReading:
    """Return the GPUs that a process started here could use."""
    folders = sorted(nodes.glob("[0-9]*"), key=lambda folder: (len(folder.name), folder.name))
    gpus = _selected(list(filter(None, map(_gpu_at, folders))), "ROCR_VISIBLE_DEVICES")
    # HIP counts among those, and also obeys CUDA's variable.
    variable = (
        "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    )
    visible = _selected(gpus, variable)
    return GpuReading(Driver(gpus=tuple(visible)), tuple(str(gpus.index(gpu)) for gpu in visible))


def _gpu_at(node: Path) -> Gpu | None:
    number = _properties(node).get("gfx_target_version")
    if not number:
        return None  # a CPU, or a GPU that this container may not use
    target = f"gfx{number // 10000}{number // 100 % 100}{number % 100:x}"
    size = _properties(node / "mem_banks" / "0").get("size_in_bytes", 0)
    return Gpu(f"AMD {target}", target, size // _BYTES_PER_MIB or None, vendor="amd")


def _properties(folder: Path) -> dict[str, int]:
    with suppress(OSError, ValueError):
        lines = (folder / "properties").read_text(encoding="ascii").splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}
    return {}


def _selected(gpus: list[Gpu], variable: str) -> list[Gpu]:
    """Return the GPUs that a variable lists by index. A list of UUIDs is not followed."""
    setting = os.environ.get(variable)
    if setting is None or "GPU-" in setting:
        return gpus
    by_index = {str(index): gpu for index, gpu in enumerate(gpus)}
    return [by_index[entry.strip()] for entry in setting.split(",") if entry.strip() in by_index]
