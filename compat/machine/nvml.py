"""The GPUs that the NVIDIA driver reports."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Driver:
    version: str | None = None
    visible: tuple[str, ...] = ()


def read() -> Driver:
    """The driver's version, and the GPUs that `CUDA_VISIBLE_DEVICES` leaves, in its spelling."""
    import pynvml

    try:
        pynvml.nvmlInit()
        version, count = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlDeviceGetCount()
        pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return Driver()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    visible = []
    for entry in map(str.strip, listed.split(",")):
        if not (entry.startswith(("GPU-", "MIG-")) or (entry.isdecimal() and int(entry) < count)):
            break
        visible.append(entry)
    return Driver(version, tuple(visible))
