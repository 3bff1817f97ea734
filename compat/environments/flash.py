"""flash-attn for a session: its real build where a GPU can run it, else its Python half.

Either way it is kept in a folder beside the environment. So a half with no kernels is never where
an installer, or a process that is not emulating, could take it for the real thing.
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
from compat.machine import binaries
from compat.machine.interpreter import Interpreter
from compat.machine.snapshot import Gpu
from compat.releases.index import Index
from compat_harness.versions import minor, release, within

_RELEASES = "https://github.com/Dao-AILab/flash-attention/releases/download"


@dataclass(frozen=True)
class Flash:
    folder: Path
    emulated: bool


def provide(
    recipe: Recipe, environment: Interpreter, gpus: Sequence[Gpu], log: Callable[[str], None]
) -> Flash:
    version = recipe.pins[FLASH_ATTN]
    torch = binaries.read_torch(environment.package_folder("torch"), "0", environment.system)
    if torch.cuda and gpus and all(within(gpu.capability or "0", ">=8") for gpu in gpus):
        folder = Path(environment.prefix, f"flash-attn-{version}")
        if folder.exists() or _install_real(recipe, environment, torch, folder, log):
            return Flash(folder, emulated=False)
        log(f"flash-attn {version} has no wheel for torch {torch.label}, so it is emulated")
    folder = cache.flash_store() / version
    if not folder.exists():
        _unpack_python_half(Index(recipe.sources).source_of(FLASH_ATTN, version), version, folder)
    return Flash(folder, emulated=True)


def _install_real(
    recipe: Recipe,
    environment: Interpreter,
    torch: TorchBuild,
    folder: Path,
    log: Callable[[str], None],
) -> bool:
    version, installer = recipe.pins[FLASH_ATTN], Installer(recipe.sources, log)
    attempts = [[wheel] for wheel in _wheels(recipe, environment, torch)]
    if recipe.compile:
        attempts.append(["--no-build-isolation", "--no-cache", f"{FLASH_ATTN}=={version}"])
    draft = folder.with_name("flash-attn-draft")
    for arguments in attempts:
        shutil.rmtree(draft, ignore_errors=True)
        try:
            installer.install_beside(arguments, environment.executable, draft)
        except CompatError:
            if recipe.compile and arguments is attempts[-1]:
                raise
        else:
            draft.rename(folder)
            return True
    return False


def _wheels(recipe: Recipe, environment: Interpreter, torch: TorchBuild) -> Iterator[str]:
    """A wheel's name says which torch it is for, but no installer reads that part."""
    version, cuda = recipe.pins[FLASH_ATTN], release(torch.cuda or "0")[0]
    new_abi = within(torch.version, ">=2.7") or (minor(torch.version), torch.cuda) == (
        "2.6",
        "12.6",
    )
    built_for = f"torch{minor(torch.version)}cxx11abi{str(new_abi).upper()}"
    for name, address in Index(recipe.sources).wheels_of(FLASH_ATTN, version):
        tag = re.search(r"\+cu(\d\d)\d?(torch[^-]*)", name)
        if not tag or (int(tag[1]), tag[2].lower()) == (cuda, built_for.lower()):
            yield address
    if recipe.sources.locations.indexes:
        python = "cp{}{}".format(*release(environment.version))
        platform = environment.platform.replace("-", "_")
        exact = "118" if cuda == 11 else "122" if within(version, "<2.6.1") else "123"
        tag_text = f"cu{cuda if within(version, '>=2.7') else exact}{built_for}"
        name = f"flash_attn-{version}+{tag_text}-{python}-{python}-{platform}.whl"
        yield f"{_RELEASES}/v{version}/{name}"


def _unpack_python_half(sdist: bytes, version: str, folder: Path) -> None:
    """Copied out of the sdist; its setup.py is never run."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        info = draft / f"flash_attn-{version}.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: flash_attn\nVersion: {version}\n"
        )
        (info / "top_level.txt").write_text("flash_attn\n")
        try:
            with tarfile.open(fileobj=io.BytesIO(sdist)) as archive:
                for member in archive:
                    parts = PurePosixPath(member.name).parts[1:]
                    is_ours = parts[:1] == ("flash_attn",) and ".." not in parts and member.isfile()
                    if is_ours and (source := archive.extractfile(member)):
                        draft.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
                        draft.joinpath(*parts).write_bytes(source.read())
        except (tarfile.TarError, EOFError) as error:
            raise UnavailableError(f"the sdist of flash-attn {version} is damaged") from error
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # otherwise another session got there first
                raise
