"""The packages under test as they really import, and the device they will run on."""

from __future__ import annotations

import importlib
import importlib.util
import platform
from importlib import metadata
from typing import Any, Mapping

from compat_harness.cells import Status, Stop


def imported_versions() -> dict[str, str]:
    names = ["torch", "transformers"]
    if importlib.util.find_spec("accelerate"):
        names.append("accelerate")
    return {name: str(importlib.import_module(name).__version__) for name in names}


def installed_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def verify_pins(pins: Mapping[str, str], imported: Mapping[str, str]) -> None:
    """A result filed under the wrong version is worse than none."""
    from packaging.version import Version

    for name, pinned in pins.items():
        found = imported.get(name) or metadata.version(name)
        if Version(Version(found).public) != Version(Version(pinned).public):
            raise Stop(Status.NOT_RUN, f"{name} is pinned at {pinned}, but {found} was imported")


def choose_device() -> str:
    import torch

    if not torch.cuda.is_available():
        return "cpu"
    # TF32 rounds float32 products to 10 bits, which is far outside the float32 tolerance.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    return "cuda:0"


def describe(device: str, imported: Mapping[str, str]) -> dict[str, Any]:
    import torch

    return {
        "imported": dict(imported),
        "python": platform.python_version(),
        "gpu": None if device == "cpu" else torch.cuda.get_device_name(device),
    }


def touch(device: str) -> None:
    """Raises if torch has no kernel for the GPU, or a failed kernel has poisoned the process."""
    import torch

    torch.ones(1, device=device).item()
