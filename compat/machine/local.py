"""Reads this machine, and one of its Python environments, into a `Snapshot` for the doctor.

A *snapshot* holds the GPUs and packages from which `compat doctor` predicts what will run. An
*extension* is a package's compiled module, such as flash-attn's; `Linker` reads from its file
whether it would load. Nothing in the environment is imported.
"""

import os
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress

from compat.facts import table
from compat.facts.model_support import Support
from compat.facts.torch_builds import TorchBuild
from compat.machine import binaries, packages
from compat.machine.interpreter import Interpreter
from compat.machine.snapshot import Driver, Extension, Snapshot
from compat.machine.transformers_source import TransformersSource
from compat_harness.versions import within


def read(environment: Interpreter, model_types: Iterable[str], driver: Driver) -> Snapshot:
    """Return the snapshot of an environment.

    `model_types` are those to look up in its transformers. `driver` comes from `gpus.read`, which
    is left to the caller because it can be slow and is not always wanted.
    """
    glibc = _glibc_version()
    torch = _read_torch(environment)
    versions = _versions_with_build_tags(environment, torch)
    optional_modules = table("flash_wheels")["extensions"]  # flash-attn's separately built parts
    return Snapshot(
        origin=environment.prefix,
        on_disk=True,  # so a package that is not listed is truly absent
        system=environment.system,
        machine=platform.machine().lower(),
        wsl="microsoft" in platform.release().lower(),
        python=environment.version,
        glibc=glibc,
        driver=driver,
        packages=versions,
        torch=torch,
        extensions=_read_extensions(binaries.Linker(environment, torch, glibc), versions),
        requirements=packages.requirements(environment),
        providers=packages.shared_imports(environment),  # import names that several packages wrote
        modules=tuple(name for name in optional_modules if environment.compiled_module(name)),
        model_support=_read_model_support(environment, model_types),
    )


def _glibc_version() -> str | None:
    if sys.platform == "linux":
        with suppress(ValueError, OSError):  # musl is no glibc
            name_and_version = os.confstr("CS_GNU_LIBC_VERSION") or ""  # such as "glibc 2.36"
            return name_and_version.partition(" ")[2] or None
    return None


def _read_torch(environment: Interpreter) -> TorchBuild | None:
    version = environment.versions().get("torch")
    if version is None:
        return None
    return binaries.read_torch(environment.package_folder("torch"), version, environment.system)


def _versions_with_build_tags(environment: Interpreter, torch: TorchBuild | None) -> dict[str, str]:
    """Return every package's version. torch and torchvision get tags that their metadata lacks.

    Such a tag, as in "2.8.0+cu128", says which CUDA the package was built for.
    """
    versions = environment.versions()
    if torch:
        versions["torch"] = torch.version
    if "torchvision" in versions:
        stated = binaries.version_file(environment.package_folder("torchvision"))
        versions["torchvision"] = stated.get("__version__", versions["torchvision"])
    return versions


def _read_extensions(linker: binaries.Linker, versions: dict[str, str]) -> dict[str, Extension]:
    """Read the compiled module of each installed package that should have one."""
    return {
        name: linker.read(name)
        for name, releases in binaries.COMPILED.items()
        if name in versions and within(versions[name], releases)
    }


def _read_model_support(environment: Interpreter, model_types: Iterable[str]) -> dict[str, Support]:
    """Return what the installed transformers allows each model type, where its source tells."""
    folder = environment.package_folder("transformers")
    if folder is None:
        return {}
    source = TransformersSource(folder)
    answers = {model_type: source.support(model_type) for model_type in model_types}
    return {model_type: support for model_type, support in answers.items() if support}
