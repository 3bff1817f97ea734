"""Where each family's weights are: shipped, in a folder, or on the Hub."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from compat.errors import InputError
from compat.files import read_text
from compat_harness.families import CONFIG, Family, shipped_families

# No pickles and no code: neither is ever loaded.
_WEIGHT_FILES = (CONFIG, "generation_config.json", "model*.safetensors*")


@dataclass(frozen=True)
class Checkpoint:
    """`folder` is None until a Hub id has been fetched, and stays so if there is a `problem`."""

    name: str
    folder: Path | None = None
    shipped: bool = False
    revision: str | None = None
    problem: str | None = None

    @property
    def family(self) -> Family | None:
        return Family(self.name, self.folder) if self.folder else None

    @property
    def is_tiny(self) -> bool:
        return self.family is not None and self.family.is_frozen


def publishable(path: str) -> str:
    """A path that works from the current folder, and names no home folder."""
    if not Path(path).is_absolute():
        return path
    for base, label in ((Path.cwd(), "."), (Path.home(), "~")):
        if base.name and Path(path).is_relative_to(base):
            return f"{label}/{Path(path).relative_to(base).as_posix()}"
    return path


def locate(name: str, beside: Path) -> Checkpoint:
    """Uses no network."""
    if shipped := shipped_families().get(name):
        return Checkpoint(name, shipped.folder, shipped=True)
    folder = beside / Path(name).expanduser()
    if not folder.is_dir():
        return Checkpoint(name)
    if problem := _unusable(folder):
        raise InputError(f"{name}: {problem}")
    return Checkpoint(publishable(name), folder)


def fetch(checkpoint: Checkpoint) -> Checkpoint:
    """Download it if need be, and record exactly which weights these are."""
    if checkpoint.shipped or checkpoint.revision or checkpoint.problem:
        return checkpoint
    if checkpoint.folder:
        return replace(checkpoint, revision=f"sha256:{_digest(checkpoint.folder)}")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import snapshot_download

    repository, _, revision = checkpoint.name.partition("@")
    try:
        folder = Path(
            snapshot_download(
                repository, revision=revision or None, allow_patterns=list(_WEIGHT_FILES)
            )
        )
    except Exception as error:  # its HTTP library, and so its errors, change between releases
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        return replace(checkpoint, problem=f"could not download {repository}: {cause}")
    if problem := _unusable(folder):
        return replace(checkpoint, problem=f"{repository}: {problem}")
    return replace(checkpoint, folder=folder, revision=folder.name)


def _unusable(folder: Path) -> str | None:
    try:
        config = json.loads(read_text(folder / CONFIG, 16))
    except (InputError, ValueError):
        return f"has no readable {CONFIG}"
    if not isinstance(config, dict) or not isinstance(config.get("model_type"), str):
        return f'its {CONFIG} has no "model_type"'
    if not any(folder.glob("model*.safetensors")):
        return "has no safetensors weights; pickled weights are never loaded"
    return None


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _WEIGHT_FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()
