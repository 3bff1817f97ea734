"""Asks NVML about the driver and the GPUs. Any call may fail or hang; none ends the reading."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pynvml

from compat.facts.gpus import identify
from compat.machine.snapshot import Driver, Gpu, Trouble
from compat.machine.visibility import Device, visible

_TIMEOUT_S = 10
_KINDS = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "nvml-not-found",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "driver-not-loaded",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "driver-version-mismatch",
    pynvml.NVML_ERROR_NO_PERMISSION: "nvml-no-permission",
    pynvml.NVML_ERROR_OPERATING_SYSTEM: "nvml-no-permission",
    pynvml.NVML_ERROR_GPU_IS_LOST: "gpu-lost",
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND: "nvml-function-missing",
}
_ABSENT = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)


@dataclass
class _Reading:
    """Filled in by threads, so that what came before a hang is kept."""

    version: str | None = None
    cuda: str | None = None
    count: int = 0
    devices: dict[int, Device] = field(default_factory=dict)
    troubles: list[Trouble] = field(default_factory=list)

    def ask(self, where: str, call: str, *arguments: Any, harmless: tuple[int, ...] = ()) -> Any:
        """The answer, or None after noting why there is none."""
        try:
            answer = getattr(pynvml, call)(*arguments)
            return answer.decode() if isinstance(answer, bytes) else answer
        except pynvml.NVMLError as error:
            if error.value not in harmless:
                self._note(error.value, where, call)
        except UnicodeDecodeError:
            self.troubles.append(Trouble("gpu-name-undecodable", where))
        return None

    def read_system(self) -> None:
        self.ask("the driver", "nvmlInit")
        if self.troubles:
            return
        self.version = self.ask("the driver", "nvmlSystemGetDriverVersion")
        # The second form knows only the level built into NVML; the first asks libcuda.
        quiet = (*_ABSENT, pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)
        level = self.ask("the driver", "nvmlSystemGetCudaDriverVersion_v2", harmless=quiet)
        level = level or self.ask("the driver", "nvmlSystemGetCudaDriverVersion")
        self.cuda = f"{level // 1000}.{level % 1000 // 10}" if level else None
        self.count = self.ask("the driver", "nvmlDeviceGetCount") or 0

    def read_device(self, index: int) -> None:
        where = f"GPU {index}"
        handle = self.ask(where, "nvmlDeviceGetHandleByIndex", index)
        if handle is None:
            return
        capability = self.ask(where, "nvmlDeviceGetCudaComputeCapability", handle)
        name = self.ask(where, "nvmlDeviceGetName", handle)
        if Trouble("gpu-lost", where) in self.troubles:
            return
        known = capability and "{}.{}".format(*capability)
        gpu = Gpu(name or where, known or (name and identify(name)[1]))
        self.devices[index] = Device(gpu, str(index))
        uuid = self.ask(where, "nvmlDeviceGetUUID", handle, harmless=_ABSENT)
        self.devices[index] = device = Device(gpu, uuid or str(index))
        mode = self.ask(where, "nvmlDeviceGetMigMode", handle, harmless=_ABSENT)
        if mode and mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            self.devices[index] = replace(device, slices=self._slices(where, handle, gpu))
        else:
            self.devices[index] = replace(device, gpu=self._with_memory(where, handle, gpu))

    def _slices(self, where: str, handle: Any, parent: Gpu) -> tuple[Device, ...]:
        found = []
        for slot in range(self.ask(where, "nvmlDeviceGetMaxMigDeviceCount", handle) or 0):
            empty = (pynvml.NVML_ERROR_NOT_FOUND,)
            part = self.ask(
                where, "nvmlDeviceGetMigDeviceHandleByIndex", handle, slot, harmless=empty
            )
            if part is not None:
                gpu = self._with_memory(where, part, replace(parent, mig=True))
                found.append(Device(gpu, self.ask(where, "nvmlDeviceGetUUID", part) or ""))
        return tuple(found)

    def _with_memory(self, where: str, handle: Any, gpu: Gpu) -> Gpu:
        try:
            return replace(gpu, memory_mib=pynvml.nvmlDeviceGetMemoryInfo(handle).total // 2**20)
        except pynvml.NVMLError as error:
            # An integrated GPU has no memory of its own to report.
            if error.value == pynvml.NVML_ERROR_NOT_SUPPORTED:
                return replace(gpu, unified_memory=True)
            self._note(error.value, where, "nvmlDeviceGetMemoryInfo")
            return gpu

    def _note(self, code: int, where: str, call: str) -> None:
        kind = _KINDS.get(code, "nvml-error")
        details = {"nvml-function-missing": call, "nvml-error": f"{call} gave error {code}"}
        self.troubles.append(Trouble(kind, details.get(kind, where)))

    def within_limit(self, tasks: dict[str, Callable[[], None]]) -> None:
        """Daemon threads, so that one stuck in the driver cannot keep the process alive."""
        threads = {name: threading.Thread(target=task, daemon=True) for name, task in tasks.items()}
        deadline = time.monotonic() + _TIMEOUT_S
        for thread in threads.values():
            thread.start()
        for name, thread in threads.items():
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                self.troubles.append(Trouble("nvml-timeout", name))


def read() -> tuple[Driver, tuple[str, ...]]:
    """The driver, and for each of its GPUs the `CUDA_VISIBLE_DEVICES` entry that selects it."""
    reading = _Reading()
    reading.within_limit({"the driver": reading.read_system})
    indices = range(reading.count)
    reading.within_limit({f"GPU {n}": partial(reading.read_device, n) for n in indices})
    devices, notes = visible([reading.devices.get(n) for n in indices], os.environ)
    troubles = sorted({*reading.troubles, *notes}, key=lambda each: (each.kind, each.detail))
    if not reading.version and _has_nvidia_hardware():
        troubles.append(Trouble("gpu-without-driver"))
    gpus = tuple(device.gpu for device in devices)
    driver = Driver(reading.version, reading.cuda, gpus, tuple(troubles), _has_compat_library())
    return driver, tuple(device.selector for device in devices)


def _has_nvidia_hardware() -> bool:
    for device in Path("/sys/bus/pci/devices").glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith("0x10de") and kind.startswith("0x03"):  # NVIDIA, display
                return True
    return False


def _has_compat_library() -> bool:
    """NVIDIA's cuda-compat package lets a newer CUDA run on an older data-centre driver."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    return any(
        "compat" in Path(folder).parts and os.access(Path(folder, "libcuda.so.1"), os.R_OK)
        for folder in folders
    )
