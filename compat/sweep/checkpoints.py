"""Where each family's weights are: shipped, in a folder, or on the Hub."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from compat.errors import InputError
from compat.files import publishable, read_text
from compat_harness.families import CONFIG, WEIGHTS, Family, shipped_as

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


def locate(name: str, beside: Path) -> Checkpoint:
    """Uses no network."""
    if shipped := shipped_as(name, beside):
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
    if config.get("quantization_config"):
        return "is quantised, and the checks are for unquantised weights"
    index = folder / f"{WEIGHTS}.index.json"
    try:
        sharded = index.exists() and not (folder / WEIGHTS).exists()
        names = set(json.loads(index.read_bytes())["weight_map"].values()) if sharded else {WEIGHTS}
    except (ValueError, LookupError, TypeError, AttributeError):
        return f"its {index.name} is damaged"
    for name in sorted(names):
        if not (folder / name).is_file():
            return f"has no {name}; pickled weights are never loaded"
        if not _is_whole(folder / name):
            return f"its {name} is cut short, or is only a Git LFS pointer"
    return None


def _is_whole(path: Path) -> bool:
    """A safetensors file is a header's length, the header, and the bytes that it lists."""
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        try:
            header = json.loads(file.read(length if length < size else 0))
            ends = [
                entry["data_offsets"][1] for key, entry in header.items() if key != "__metadata__"
            ]
        except (ValueError, LookupError, TypeError, AttributeError):
            return False
    return bool(8 + length + max(ends, default=0) == size)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _WEIGHT_FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()
