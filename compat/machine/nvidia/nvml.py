"""Reads the NVIDIA driver and its GPUs through NVML, the library behind `nvidia-smi`.

People run the doctor on broken machines, where any NVML call may fail or hang. So no failure ends
the reading: it is noted as a `GpuProblem`, and the rest goes on. Each call has a deadline.
"""

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pynvml

from compat.facts.gpus import identify
from compat.machine.nvidia.visibility import Device, visible
from compat.machine.snapshot import Driver, Gpu, GpuProblem, GpuReading

_TIMEOUT_S = 10
_DRIVER = "the driver"  # the subject of calls that concern no single GPU
_MIB = 2**20
_TROUBLE_KINDS = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "nvml-not-found",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "driver-not-loaded",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "driver-version-mismatch",
    pynvml.NVML_ERROR_NO_PERMISSION: "nvml-no-permission",
    pynvml.NVML_ERROR_OPERATING_SYSTEM: "nvml-no-permission",
    pynvml.NVML_ERROR_GPU_IS_LOST: "gpu-lost",
}
# The errors with which an old driver or GPU answers a call that is newer than it.
_TOO_OLD = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
_PCI_VENDOR_NVIDIA = "0x10de"
_PCI_CLASS_DISPLAY = "0x03"


def read() -> GpuReading:
    """Return the NVIDIA driver, and the GPUs that `CUDA_VISIBLE_DEVICES` leaves visible."""
    reader = _Reader()
    reader.run_with_deadline({_DRIVER: reader.read_driver})
    indices = range(reader.device_count)
    reader.run_with_deadline(
        {f"GPU {index}": partial(reader.read_device, index) for index in indices}
    )
    devices, hidden = visible([reader.devices.get(index) for index in indices], os.environ)

    # Threads note troubles in any order, so sorting keeps the report the same from run to run.
    troubles = sorted({*reader.troubles, *hidden}, key=lambda found: (found.kind, found.detail))
    if not reader.driver_version and _has_nvidia_hardware():
        troubles.append(GpuProblem("gpu-without-driver"))
    driver = Driver(
        version=reader.driver_version,
        cuda=reader.cuda_version,
        gpus=tuple(device.gpu for device in devices),
        troubles=tuple(troubles),
        forward_compatible=_has_cuda_compat_library(),
    )
    return GpuReading(driver, tuple(device.selector for device in devices))


@dataclass
class _Reader:
    """What NVML has answered so far. Each answer is stored at once, so a later hang loses none.

    A `subject` is what a call is about, in words for the user: "the driver" or "GPU 0".
    """

    driver_version: str | None = None
    cuda_version: str | None = None
    device_count: int = 0
    devices: dict[int, Device] = field(default_factory=dict)  # by NVML's index
    troubles: list[GpuProblem] = field(default_factory=list)

    def run_with_deadline(self, tasks: Mapping[str, Callable[[], None]]) -> None:
        """Run one task for each subject, all at once, and note those that do not finish."""
        # They are daemon threads, so that one stuck in the driver cannot keep the process alive.
        threads = {
            subject: threading.Thread(target=task, daemon=True) for subject, task in tasks.items()
        }
        deadline = time.monotonic() + _TIMEOUT_S
        for thread in threads.values():
            thread.start()
        for subject, thread in threads.items():
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                self.troubles.append(GpuProblem("nvml-timeout", subject))

    def read_driver(self) -> None:
        """Start NVML, and store the driver's versions and its number of GPUs."""
        self._call(_DRIVER, "nvmlInit")
        if self.troubles:
            return
        self.driver_version = self._call(_DRIVER, "nvmlSystemGetDriverVersion")
        self.cuda_version = self._read_cuda_version()
        self.device_count = self._call(_DRIVER, "nvmlDeviceGetCount") or 0

    def read_device(self, index: int) -> None:
        """Store one GPU, and store it again with each further detail that NVML gives."""
        subject = f"GPU {index}"
        handle = self._call(subject, "nvmlDeviceGetHandleByIndex", index)
        if handle is None:
            return
        major_minor = self._call(subject, "nvmlDeviceGetCudaComputeCapability", handle)
        name = self._call(subject, "nvmlDeviceGetName", handle)
        if GpuProblem("gpu-lost", subject) in self.troubles:
            return
        gpu = Gpu(name or subject, _capability(major_minor, name))
        self.devices[index] = Device(gpu, str(index))

        uuid = self._call(subject, "nvmlDeviceGetUUID", handle, ignoring=_TOO_OLD)
        selector = uuid or str(index)
        self.devices[index] = Device(gpu, selector)

        if self._has_mig_on(subject, handle):
            self.devices[index] = Device(gpu, selector, self._read_slices(subject, handle, gpu))
        else:
            self.devices[index] = Device(self._with_memory(subject, handle, gpu), selector)

    def _read_cuda_version(self) -> str | None:
        """Return the newest CUDA that the driver can run. NVML writes 12.4 as 12040."""
        # The `_v2` call asks libcuda. The older call knows only the level built into NVML.
        no_libcuda = (*_TOO_OLD, pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)
        level = self._call(_DRIVER, "nvmlSystemGetCudaDriverVersion_v2", ignoring=no_libcuda)
        level = level or self._call(_DRIVER, "nvmlSystemGetCudaDriverVersion")
        return f"{level // 1000}.{level % 1000 // 10}" if level else None

    def _has_mig_on(self, subject: str, handle: Any) -> bool:
        """Say whether the GPU is split into slices by MIG, NVIDIA's Multi-Instance GPU."""
        modes = self._call(subject, "nvmlDeviceGetMigMode", handle, ignoring=_TOO_OLD)
        if not modes:
            return False
        current, _after_reset = modes
        return bool(current == pynvml.NVML_DEVICE_MIG_ENABLE)

    def _read_slices(self, subject: str, handle: Any, whole: Gpu) -> tuple[Device, ...]:
        """Return the MIG slices of a GPU. It has a fixed number of slots, and some are empty."""
        slices = []
        empty_slot = (pynvml.NVML_ERROR_NOT_FOUND,)
        for slot in range(self._call(subject, "nvmlDeviceGetMaxMigDeviceCount", handle) or 0):
            slice_handle = self._call(
                subject, "nvmlDeviceGetMigDeviceHandleByIndex", handle, slot, ignoring=empty_slot
            )
            if slice_handle is not None:
                gpu = self._with_memory(subject, slice_handle, replace(whole, mig=True))
                uuid = self._call(subject, "nvmlDeviceGetUUID", slice_handle)
                slices.append(Device(gpu, uuid or ""))
        return tuple(slices)

    def _with_memory(self, subject: str, handle: Any, gpu: Gpu) -> Gpu:
        try:
            return replace(gpu, memory_mib=pynvml.nvmlDeviceGetMemoryInfo(handle).total // _MIB)
        except pynvml.NVMLError as error:
            # An integrated GPU has no memory of its own to report.
            if error.value == pynvml.NVML_ERROR_NOT_SUPPORTED:
                return replace(gpu, unified_memory=True)
            self.troubles.append(_trouble(error.value, subject, "nvmlDeviceGetMemoryInfo"))
            return gpu

    def _call(
        self, subject: str, function: str, *arguments: Any, ignoring: tuple[int, ...] = ()
    ) -> Any:
        """Return an NVML function's answer, or None if it fails.

        A failure is noted as a trouble, unless its error code is one of `ignoring`.
        """
        try:
            answer = getattr(pynvml, function)(*arguments)
            # Older releases of pynvml give text as bytes.
            return answer.decode() if isinstance(answer, bytes) else answer
        except pynvml.NVMLError as error:
            if error.value not in ignoring:
                self.troubles.append(_trouble(error.value, subject, function))
        except UnicodeDecodeError:
            self.troubles.append(GpuProblem("gpu-name-undecodable", subject))
        return None


def _capability(major_minor: tuple[int, int] | None, name: str | None) -> str | None:
    """Return the compute capability that NVML gave, or else the one known for the GPU's name."""
    if major_minor:
        return "{}.{}".format(*major_minor)
    return identify(name)[1] if name else None


def _trouble(error_code: int, subject: str, function: str) -> GpuProblem:
    if error_code == pynvml.NVML_ERROR_FUNCTION_NOT_FOUND:
        return GpuProblem("nvml-function-missing", function)
    if error_code in _TROUBLE_KINDS:
        return GpuProblem(_TROUBLE_KINDS[error_code], subject)
    return GpuProblem("nvml-error", f"{function} gave error {error_code}")


def _has_nvidia_hardware() -> bool:
    """Say whether Linux lists an NVIDIA GPU on the PCI bus, which it does with no driver too."""
    for device in Path("/sys/bus/pci/devices").glob("*"):
        with suppress(OSError):
            is_nvidia = (device / "vendor").read_text().startswith(_PCI_VENDOR_NVIDIA)
            if is_nvidia and (device / "class").read_text().startswith(_PCI_CLASS_DISPLAY):
                return True
    return False


def _has_cuda_compat_library() -> bool:
    """Say whether NVIDIA's cuda-compat is in use. It lets an older driver run a newer CUDA."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    return any(
        "compat" in Path(folder).parts and os.access(Path(folder, "libcuda.so.1"), os.R_OK)
        for folder in folders
    )
