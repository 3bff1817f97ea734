"""Applies `CUDA_VISIBLE_DEVICES` as CUDA does. NVML itself ignores it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from compat.machine.snapshot import Gpu, Trouble


@dataclass(frozen=True)
class Device:
    """`selector` is its UUID, else its index. `slices` is None unless MIG is on."""

    gpu: Gpu
    selector: str
    slices: "tuple[Device, ...] | None" = None


def visible(
    devices: Sequence[Device | None], variables: Mapping[str, str]
) -> tuple[list[Device], list[Trouble]]:
    """`devices` is in NVML's order, with None for one that could not be read."""
    listed = variables.get("CUDA_VISIBLE_DEVICES")
    readable = [device for device in devices if device]
    chosen = readable if listed is None else _select(devices, listed)
    troubles = []
    if readable and not chosen:
        troubles.append(Trouble("gpus-hidden", listed or ""))
    mixed = len({device.gpu.name for device in readable}) > 1
    by_index = listed is not None and listed.strip()[:1].isdecimal()
    by_bus = variables.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if mixed and by_index and not by_bus and 0 < len(chosen) < len(readable):
        troubles.append(Trouble("gpu-order-ambiguous", listed or ""))
    troubles += [Trouble("mig-no-instance", each.gpu.name) for each in chosen if each.slices == ()]
    usable = [part for each in chosen for part in ((each,) if each.slices is None else each.slices)]
    return usable, troubles


def _select(devices: Sequence[Device | None], listed: str) -> list[Device]:
    everything = [part for each in devices if each for part in (each, *(each.slices or ()))]
    chosen: list[Device | None] = []
    for entry in map(str.strip, listed.split(",")):
        if entry.startswith(("GPU-", "MIG-")):
            matches: Sequence[Device | None] = [
                d for d in everything if d.selector.startswith(entry)
            ]
        else:
            matches = devices[int(entry) :][:1] if entry.isdecimal() and len(entry) < 9 else []
        if len(matches) != 1:  # an entry that names no single GPU ends the list
            break
        if matches[0] and matches[0] in chosen:  # a repeated one empties it
            return []
        chosen.append(matches[0])
    return [device for device in chosen if device]
