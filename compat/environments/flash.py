"""Supplies flash-attn: its real build if a GPU can run that, else its Python files to emulate.

Either is kept in a folder that is not on the environment's path. So a copy with no kernels is never
where an installer, or a process that is not emulating, could take it for real. The environment's
seal is renewed after each addition, or the cache would take the environment for damaged.
"""

import io
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from compat.environments import building, cache, origins, sealing
from compat.environments.contents import Contents
from compat.environments.installer import Installer
from compat.environments.spec import FLASH_ATTN, Copies, EnvironmentSpec
from compat.errors import CompatError, UnavailableError
from compat.facts import build_tags, flash_wheels
from compat.facts.torch_builds import TorchBuild
from compat.facts.vendors import vendor_named
from compat.machine import binaries
from compat.machine.interpreter import Interpreter
from compat.machine.snapshot import Gpu
from compat_harness.versions import minor, release, within

_RELEASES = flash_wheels.RELEASES  # the address under which the official wheels are published


@dataclass(frozen=True)
class Flash:
    """A copy of flash-attn, which a process imports by putting `folder` on its path."""

    folder: Path
    emulated: bool  # it has no compiled kernels, so `compat_harness.emulator` stands in for them


def provide(
    spec: EnvironmentSpec,
    environment: Interpreter,
    gpus: Sequence[Gpu],
    log: Callable[[str], None],
) -> Flash:
    """Return the spec's flash-attn, and download it first if it is not cached."""
    version = spec.pins[FLASH_ATTN]
    # The version "0" is a stand-in, used only if torch's own files cannot be read.
    torch = binaries.read_torch(environment.package_folder("torch"), "0", environment.system)
    # The checks may be given any of the GPUs, so all of them must be able to run it.
    if torch.cuda and gpus and all(map(runs_flash_attn, gpus)):
        folder = Path(environment.prefix, f"flash-attn-{version}")
        if folder.exists() or _install_real(spec, environment, torch, folder, log):
            return Flash(folder, emulated=False)
        log(f"flash-attn {version} has no wheel for torch {torch.label}, so it is emulated")

    # A local sdist may be rebuilt under the same version.
    local_files = origins.local_files(spec, {FLASH_ATTN: version})
    folder = cache.flash_store() / f"{version}-{origins.hash_of(local_files)[: cache.KEY_LENGTH]}"
    if not folder.exists():
        from compat.index.listing import Index

        sdist = Index(spec.sources).source_of(FLASH_ATTN, version)
        _install_python_files(sdist, version, folder)
    if spec.copies is not Copies.NONE:
        folder = _copy_into(environment, folder)
    return Flash(folder, emulated=True)


def _copy_into(environment: Interpreter, python_files: Path) -> Path:
    """Return the environment's own copy of the Python files, which its seal then covers."""
    copy = Path(environment.prefix, "flash-attn-python-half")
    if not copy.exists():
        shutil.copytree(python_files, copy)
        sealing.renew(Path(environment.prefix))
    return copy


def runs_flash_attn(gpu: Gpu) -> bool:
    """Say whether flash-attn 2 has kernels for a GPU."""
    return vendor_named(gpu.vendor).runs_flash_attention_2(gpu.capability)


def _install_real(
    spec: EnvironmentSpec,
    environment: Interpreter,
    torch: TorchBuild,
    folder: Path,
    log: Callable[[str], None],
) -> bool:
    """Install a wheel into `folder`, or compile one if the spec allows. Say whether it worked."""
    # Unless forced to build, setup.py downloads a wheel, and up to 2.8.3 never one for CUDA 13.
    installer = Installer(spec.sources, log, {"FLASH_ATTENTION_FORCE_BUILD": "TRUE"})
    draft = folder.with_name("flash-attn-draft")  # so that `folder` is whole whenever it exists

    def install(*arguments: str) -> None:
        """Install into `folder`, and have the seal cover it."""

        def fill_draft() -> Contents:
            shutil.rmtree(draft, ignore_errors=True)
            installer.install_beside(list(arguments), environment.executable, draft)
            return Contents(str(draft), environment.version, [FLASH_ATTN])

        try:
            building.install_sound(fill_draft, draft, spec.copies, installer)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)  # what is left would break the seal
        sealing.renew(Path(environment.prefix))

    for wheel in _candidate_wheels(spec, environment, torch):
        try:
            install(wheel)
        except CompatError:
            continue
        return True
    if not spec.compile:
        return False
    # It must be compiled against this environment's torch, and uv's cache does not know about that.
    options = ["--no-build-isolation", "--no-cache"]
    options.append(f"--no-binary={FLASH_ATTN}")  # or uv would take a wheel that was just ruled out
    install(*options, f"{FLASH_ATTN}=={spec.pins[FLASH_ATTN]}")
    return True


def _candidate_wheels(
    spec: EnvironmentSpec, environment: Interpreter, torch: TorchBuild
) -> Iterator[str]:
    """Yield the address of each wheel that may fit this torch, those on the user's index first.

    A wheel's name says which torch and CUDA it was built for, but no installer reads that part.
    """
    version = spec.pins[FLASH_ATTN]
    from compat.index.listing import Index

    listed = Index(spec.sources).wheels_of(FLASH_ATTN, version)
    yield from _fitting_wheels(listed, torch, environment.system)

    if spec.sources.locations.indexes:  # with no index, the user wants nothing downloaded
        # The official wheels are on GitHub and on no index, so this one's name is worked out.
        abi = "TRUE" if _has_cxx11_abi(torch) else "FALSE"
        build = f"{_cuda_tag(version, torch.cuda_major)}torch{minor(torch.version)}cxx11abi{abi}"
        python = "cp{}{}".format(*release(environment.version))
        platform = environment.platform.replace("-", "_")
        name = f"flash_attn-{version}+{build}-{python}-{python}-{platform}.whl"
        yield f"{_RELEASES}/v{version}/{name}"


def _fitting_wheels(wheels: list[tuple[str, str]], torch: TorchBuild, system: str) -> list[str]:
    """Return the address of each (name, address) whose name allows this torch, the surest first.

    A wheel that does not say which torch it is for is taken on trust, but last.
    """
    sure: list[str] = []
    trusted: list[str] = []
    for name, address in wheels:
        tag = build_tags.read(name.split("-")[1])  # a wheel's name starts "package-version-"
        # There are two C++ ABIs only on Linux. Wheels for Windows name one, to no effect.
        abi_fits = system != "linux" or tag.cxx11_abi in (None, _has_cxx11_abi(torch))
        if abi_fits and tag.allows(torch) and not tag.is_for_other_torch:
            (sure if tag.torch else trusted).append(address)
    return sure + trusted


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


def _install_python_files(sdist: bytes, version: str, folder: Path) -> None:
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
            if not folder.exists():  # otherwise another process got there first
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
