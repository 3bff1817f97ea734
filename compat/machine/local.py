"""Reads this machine, and one of its Python environments, into a snapshot."""

import os
import platform
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from compat.facts import table
from compat.facts.model_support import Support
from compat.machine import binaries, packages
from compat.machine.interpreter import Interpreter
from compat.machine.snapshot import Driver, Snapshot
from compat.machine.transformers_source import TransformersSource
from compat_harness.versions import within


def read(environment: Interpreter, model_types: Iterable[str], driver: Driver) -> Snapshot:
    versions, glibc = environment.versions(), _glibc()
    torch = None
    if "torch" in versions:
        folder = environment.package_folder("torch")
        torch = binaries.read_torch(folder, versions["torch"], environment.system)
        versions["torch"] = torch.version
    if "torchvision" in versions:  # its metadata lacks the tag that says which CUDA it is for
        built = binaries.version_file(environment.package_folder("torchvision"))
        versions["torchvision"] = built.get("__version__", versions["torchvision"])
    linker = binaries.Linker(environment, torch, glibc)
    compiled = [
        name
        for name, releases in binaries.COMPILED.items()
        if name in versions and within(versions[name], releases)
    ]
    return Snapshot(
        origin=environment.prefix,
        on_disk=True,
        system=environment.system,
        machine=platform.machine().lower(),
        wsl="microsoft" in platform.release().lower(),
        python=environment.version,
        glibc=glibc,
        driver=driver,
        packages=versions,
        torch=torch,
        extensions={name: linker.read(name) for name in compiled},
        requirements=packages.requirements(environment),
        providers=packages.shared_imports(environment),
        modules=tuple(filter(environment.compiled_module, table("flash_wheels")["extensions"])),
        model_support=_model_support(environment.package_folder("transformers"), model_types),
    )


def _glibc() -> str | None:
    with suppress(AttributeError, ValueError, OSError):  # Windows, macOS and musl have none
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    return None


def _model_support(folder: Path | None, model_types: Iterable[str]) -> dict[str, Support]:
    if folder is None:
        return {}
    source = TransformersSource(folder)
    return {kind: support for kind in model_types if (support := source.support(kind))}
