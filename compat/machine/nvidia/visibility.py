"""Works out which GPUs a process would see, by applying `CUDA_VISIBLE_DEVICES` as CUDA does.

NVML, the driver's management library, lists every GPU and ignores that variable. The variable is a
comma-separated list of indices or UUID prefixes. MIG (Multi-Instance GPU) splits one GPU into
slices; a process then sees the slices, and not the whole GPU.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from compat.machine.snapshot import Gpu, GpuProblem

CUDA_VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
_UUID_PREFIXES = ("GPU-", "MIG-")
_MAX_INDEX_DIGITS = 8  # int() refuses a very long run of digits


@dataclass(frozen=True)
class Device:
    """A GPU or a MIG slice, as NVML lists it."""

    gpu: Gpu
    selector: str  # its UUID, or else its index
    slices: "tuple[Device, ...] | None" = None  # None when MIG is off


def visible(
    devices: Sequence[Device | None], variables: Mapping[str, str]
) -> tuple[list[Device], list[GpuProblem]]:
    """Return the devices that a process with these variables can use, and what is amiss.

    `devices` is in NVML's order. One that could not be read is None, so that indices stay right.
    """
    setting = variables.get(CUDA_VISIBLE_DEVICES)
    readable = [device for device in devices if device]
    chosen = readable if setting is None else _select(devices, setting)

    troubles = []
    if readable and not chosen:
        troubles.append(GpuProblem("gpus-hidden", setting or ""))
    if setting and 0 < len(chosen) < len(readable) and _is_ambiguous(setting, readable, variables):
        troubles.append(GpuProblem("gpu-order-ambiguous", setting))

    usable: list[Device] = []
    for device in chosen:
        if device.slices is None:
            usable.append(device)
        elif device.slices:
            usable.extend(device.slices)
        else:
            troubles.append(GpuProblem("mig-no-instance", device.gpu.name))
    return usable, troubles


def _is_ambiguous(setting: str, devices: Sequence[Device], variables: Mapping[str, str]) -> bool:
    """Say whether an index could mean one GPU to NVML and another kind of GPU to CUDA.

    NVML counts in the order of the PCI bus. CUDA puts the fastest first, unless told otherwise.
    """
    selects_by_index = setting.strip()[:1].isdecimal()
    has_several_models = len({device.gpu.name for device in devices}) > 1
    counts_like_nvml = variables.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    return selects_by_index and has_several_models and not counts_like_nvml


def _select(devices: Sequence[Device | None], setting: str) -> list[Device]:
    """Return the devices that a value of `CUDA_VISIBLE_DEVICES` lists, in its order."""
    chosen: list[Device] = []
    for entry in setting.split(","):
        matches = _matching(entry.strip(), devices)
        if len(matches) != 1:
            break  # CUDA stops at the first entry that names no single GPU
        [device] = matches
        if device in chosen:
            return []  # CUDA shows no GPU at all if one is listed twice
        if device:
            chosen.append(device)
    return chosen


def _matching(entry: str, devices: Sequence[Device | None]) -> Sequence[Device | None]:
    """Return every device or slice that one index or UUID prefix could mean."""
    if entry.startswith(_UUID_PREFIXES):
        candidates: list[Device] = []
        for device in filter(None, devices):
            candidates += [device, *(device.slices or ())]
        return [device for device in candidates if device.selector.startswith(entry)]
    if entry.isdecimal() and len(entry) <= _MAX_INDEX_DIGITS and int(entry) < len(devices):
        return [devices[int(entry)]]
    return []
