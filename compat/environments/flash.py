"""Gives a session flash-attn: its real build where a GPU can run that, else its Python half.

The *Python half* is the package without its compiled kernels, which the harness's emulator stands
in for. Either form is kept in a folder that is not on the environment's path. So a half with no
kernels is never where an installer, or a process that is not emulating, could take it for real.
"""

import io
import re
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from compat.environments import cache
from compat.environments.installer import Installer
from compat.environments.recipe import FLASH_ATTN, Recipe
from compat.errors import CompatError, UnavailableError
from compat.facts.torch_builds import TorchBuild
from compat.facts.vendors import vendor_named
from compat.machine import binaries
from compat.machine.interpreter import Interpreter
from compat.machine.snapshot import Gpu
from compat.releases.index import Index
from compat_harness.versions import minor, release, within

_RELEASES = "https://github.com/Dao-AILab/flash-attention/releases/download"
# The part of a wheel's name such as "+cu122torch2.4cxx11abiFALSE".
_BUILD_TAG = re.compile(r"\+cu(?P<cuda_major>\d\d)\d?(?P<torch>torch[^-]*)")


@dataclass(frozen=True)
class Flash:
    """A copy of flash-attn, which a process imports by putting `folder` on its path."""

    folder: Path
    emulated: bool  # it is only the Python half


def provide(
    recipe: Recipe, environment: Interpreter, gpus: Sequence[Gpu], log: Callable[[str], None]
) -> Flash:
    """Return the recipe's flash-attn, and download it first if it is not cached."""
    version = recipe.pins[FLASH_ATTN]
    # The version "0" is a stand-in, used only if torch's own files cannot be read.
    torch = binaries.read_torch(environment.package_folder("torch"), "0", environment.system)
    # A session may be given any of the GPUs, so all of them must be able to run it.
    if torch.cuda and gpus and all(map(_runs_flash_attn, gpus)):
        folder = Path(environment.prefix, f"flash-attn-{version}")
        if folder.exists() or _install_real(recipe, environment, torch, folder, log):
            return Flash(folder, emulated=False)
        log(f"flash-attn {version} has no wheel for torch {torch.label}, so it is emulated")

    folder = cache.flash_store() / version
    if not folder.exists():
        sdist = Index(recipe.sources).source_of(FLASH_ATTN, version)
        _install_python_half(sdist, version, folder)
    return Flash(folder, emulated=True)


def _runs_flash_attn(gpu: Gpu) -> bool:
    return vendor_named(gpu.vendor).runs_flash_attention_2(gpu.capability)


def _install_real(
    recipe: Recipe,
    environment: Interpreter,
    torch: TorchBuild,
    folder: Path,
    log: Callable[[str], None],
) -> bool:
    """Install a wheel into `folder`, or compile one if the recipe allows. Say whether it worked."""
    installer = Installer(recipe.sources, log)
    draft = folder.with_name("flash-attn-draft")  # so that `folder` is whole whenever it exists

    def install(*arguments: str) -> None:
        shutil.rmtree(draft, ignore_errors=True)
        installer.install_beside(list(arguments), environment.executable, draft)
        draft.rename(folder)

    for wheel in _candidate_wheels(recipe, environment, torch):
        try:
            install(wheel)
        except CompatError:
            continue
        return True
    if not recipe.compile:
        return False
    # It must be compiled against this environment's torch, and uv's cache does not know about that.
    install("--no-build-isolation", "--no-cache", f"{FLASH_ATTN}=={recipe.pins[FLASH_ATTN]}")
    return True


def _candidate_wheels(recipe: Recipe, environment: Interpreter, torch: TorchBuild) -> Iterator[str]:
    """Yield the address of each wheel that may fit this torch, those on the user's index first.

    A wheel's name says which torch and CUDA it was built for, but no installer reads that part.
    """
    version = recipe.pins[FLASH_ATTN]
    cuda_major = release(torch.cuda or "0")[0]
    torch_tag = f"torch{minor(torch.version)}cxx11abi{'TRUE' if _has_cxx11_abi(torch) else 'FALSE'}"
    for name, address in Index(recipe.sources).wheels_of(FLASH_ATTN, version):
        if _may_fit(name, cuda_major, torch_tag):
            yield address

    if recipe.sources.locations.indexes:  # with no index, the user wants nothing downloaded
        build = f"{_cuda_tag(version, cuda_major)}{torch_tag}"
        python = "cp{}{}".format(*release(environment.version))
        platform = environment.platform.replace("-", "_")
        name = f"flash_attn-{version}+{build}-{python}-{python}-{platform}.whl"
        yield f"{_RELEASES}/v{version}/{name}"


def _may_fit(wheel_name: str, cuda_major: int, torch_tag: str) -> bool:
    """Say whether a wheel's name allows this CUDA and torch. One with no tag is taken on trust."""
    tag = _BUILD_TAG.search(wheel_name)
    if tag is None:
        return True
    return int(tag["cuda_major"]) == cuda_major and tag["torch"].lower() == torch_tag.lower()


def _has_cxx11_abi(torch: TorchBuild) -> bool:
    """Say whether an official torch uses the C++11 ABI. In 2.6, only the CUDA 12.6 build did."""
    return within(torch.version, ">=2.7") or (minor(torch.version), torch.cuda) == ("2.6", "12.6")


def _cuda_tag(version: str, cuda_major: int) -> str:
    """Return how this flash-attn release names a CUDA in its official wheels, such as "cu12"."""
    if within(version, ">=2.7"):
        return f"cu{cuda_major}"
    if cuda_major == 11:
        return "cu118"
    return "cu122" if within(version, "<2.6.1") else "cu123"


def _install_python_half(sdist: bytes, version: str, folder: Path) -> None:
    """Fill `folder` from the sdist, without running its setup.py."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        _write_metadata(version, draft)
        try:
            _extract_package(sdist, draft)
        except (tarfile.TarError, EOFError) as error:
            raise UnavailableError(f"the sdist of flash-attn {version} is damaged") from error
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # otherwise another session got there first
                raise


def _write_metadata(version: str, folder: Path) -> None:
    """Write the metadata from which transformers learns which flash-attn is installed."""
    info = folder / f"flash_attn-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: flash_attn\nVersion: {version}\n")
    (info / "top_level.txt").write_text("flash_attn\n")


def _extract_package(sdist: bytes, folder: Path) -> None:
    """Copy the plain files of the sdist's `flash_attn/` into `folder`, and nothing outside it."""
    with tarfile.open(fileobj=io.BytesIO(sdist)) as archive:
        for member in archive:
            parts = PurePosixPath(member.name).parts[1:]  # without the sdist's one top folder
            in_package = parts[:1] == ("flash_attn",) and ".." not in parts
            if in_package and member.isfile() and (source := archive.extractfile(member)):
                target = folder.joinpath(*parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(source.read())
