"""Finds a model's files, in a folder or on the Hub, and refuses those that cannot be compared.

The size of the weights is read from their headers, so a model that is too big for this machine is
refused before it is downloaded or loaded.
"""

import json
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from compat.errors import CompatError, InputError, UnavailableError
from compat.files import read_text

_WEIGHTS = "model.safetensors"
_INDEX = f"{_WEIGHTS}.index.json"
_SENTENCEPIECE_FILES = ("*.model", "*.spm")
_VOCABULARIES = ("tokenizer*.json", "vocab.*", "*.tiktoken", *_SENTENCEPIECE_FILES)
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
# What is downloaded beside the weights. Subfolders hold copies for other libraries.
_SMALL_FILES = ("*.json", "*.txt", "*.jinja", "*.codes", "*.tiktoken", *_SENTENCEPIECE_FILES)
_UNWANTED = ("*/*.json", "*/*.txt", "*/*.model", "*.bin.index.json", "*.h5.*", "*.msgpack.*")
_JSON_LIMIT_MB = 64
_LENGTH_BYTES = 8  # a safetensors file opens with the length of its header
# Weights are compared in float32, and loading holds some of the stored ones beside those.
_BYTES_PER_WEIGHT = 5
_BYTES_FOR_TORCH = 2**30
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# What reading a JSON file of the wrong shape can raise.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class ModelFiles:
    """A model's files on this machine."""

    folder: Path
    revision: str | None = None  # its commit, if it came from the Hub

    @property
    def has_tokenizer(self) -> bool:
        return self._has(_VOCABULARIES)

    @property
    def has_processor(self) -> bool:
        return self._has(_PROCESSOR_FILES)

    @property
    def packages(self) -> tuple[str, ...]:
        """Return the optional packages that its files call for."""
        packages = ["pillow"] if self.has_processor else []
        if self.has_tokenizer:
            # Without it, late 4.x releases report any fault of a tokenizer as the lack of it.
            packages.append("protobuf")
        if self._has(_SENTENCEPIECE_FILES):
            packages.append("sentencepiece")
        return tuple(packages)

    def _has(self, patterns: tuple[str, ...]) -> bool:
        return any(any(self.folder.glob(pattern)) for pattern in patterns)


def obtain(model: str, say: Callable[[str], None], *, with_code: bool) -> ModelFiles:
    """Return the model that a folder or a Hub id names, downloading what is not cached."""
    folder = Path(os.path.expanduser(model))
    if model and os.path.isdir(folder):
        files = ModelFiles(folder.absolute())
    elif os.path.exists(folder) or model.startswith((".", "/", "~")):
        raise InputError(f"{model}: is not a folder; name the folder that holds config.json")
    else:
        folder = _download(model, say, with_code=with_code)
        files = ModelFiles(folder, revision=folder.name)
    _check_config(model, files.folder)
    names = _weight_files(model, files.folder)
    _check_memory(model, sum(_count_weights(model, files.folder / name) for name in names))
    return files


def _download(model: str, say: Callable[[str], None], *, with_code: bool) -> Path:
    """Download from the Hub, and word whatever goes wrong."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # the client reads it as it is imported
    repository, _, revision = model.partition("@")
    try:
        return _download_files(repository, revision or None, say, with_code=with_code)
    except CompatError:
        raise
    except Exception as error:
        raise _worded(error, repository, revision) from error


def _worded(error: Exception, repository: str, revision: str) -> CompatError:
    """Return our error for one of the Hub client's, whose classes move between its releases."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if "GatedRepoError" in kinds:
        advice = "ask for access on its page, and log in with `hf auth login`"
        return InputError(f"{repository}: is gated; {advice}")
    if "RevisionNotFoundError" in kinds:
        return InputError(f'{repository}: has no revision "{revision}"')
    if kinds & {"RepositoryNotFoundError", "HFValidationError"}:
        advice = "if it is private, log in with `hf auth login`"
        return InputError(f"{repository}: is no folder, and no model on the Hub; {advice}")
    if "NotASafetensorsRepoError" in kinds:
        return _no_weights(repository, _WEIGHTS)
    first_line = str(error).strip().partition("\n")[0]
    return UnavailableError(f"could not download {repository}: {first_line}")


def _download_files(
    repository: str, revision: str | None, say: Callable[[str], None], *, with_code: bool
) -> Path:
    """Fetch the small files, and then the weights if they will fit in memory."""
    import huggingface_hub as hub

    say(f"Fetching {repository}")
    wanted = [*_SMALL_FILES, "*.py"] if with_code else list(_SMALL_FILES)
    with _without_progress_bars():
        snapshot = hub.snapshot_download(
            repository, revision=revision, allow_patterns=wanted, ignore_patterns=list(_UNWANTED)
        )
    folder = Path(snapshot)
    commit = folder.name  # the branch may move while we download
    _check_config(repository, folder)
    missing = [name for name in _weight_files(repository, folder) if not (folder / name).exists()]
    # An old client cannot read headers alone, and the size is then checked after the download.
    if missing and hasattr(hub, "get_safetensors_metadata"):
        with _without_progress_bars():
            counts = hub.get_safetensors_metadata(repository, revision=commit).parameter_count
        _check_memory(repository, sum(counts.values()))
    for number, name in enumerate(missing, start=1):
        say(f"Downloading {name} ({number} of {len(missing)})")
        hub.hf_hub_download(repository, name, revision=commit)
    return folder


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    """Hide the client's bars, which are of use only for the weights."""
    switches = import_module("huggingface_hub.utils")
    # The client warns at any attempt to overrule this variable.
    is_ours_to_set = "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ
    if is_ours_to_set:
        switches.disable_progress_bars()
    try:
        yield
    finally:
        if is_ours_to_set:
            switches.enable_progress_bars()


def _read_json(model: str, path: Path) -> Any:
    if not os.path.isfile(path):
        raise InputError(f"{model}: has no {path.name}, so it is no transformers model")
    try:
        return json.loads(read_text(path, _JSON_LIMIT_MB))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{model}: its {path.name} is not valid JSON: {error}") from error


def _check_config(model: str, folder: Path) -> None:
    if not isinstance(_read_json(model, folder / "config.json"), dict):
        raise InputError(f"{model}: its config.json is not a JSON object")


def _weight_files(model: str, folder: Path) -> list[str]:
    """Return the name of the one weights file, or else of every shard."""
    if (folder / _WEIGHTS).exists() or not (folder / _INDEX).exists():
        return [_WEIGHTS]
    try:
        return sorted(set(map(str, _read_json(model, folder / _INDEX)["weight_map"].values())))
    except _MALFORMED as error:
        raise InputError(f"{model}: its {_INDEX} is damaged") from error


def _no_weights(model: str, name: str) -> InputError:
    return InputError(f"{model}: has no {name}; pickled weights are never loaded")


def _count_weights(model: str, path: Path) -> int:
    """Return how many numbers a safetensors file holds, having checked that it is whole."""
    if not os.path.isfile(path):
        raise _no_weights(model, path.name)
    damaged = InputError(f"{model}: its {path.name} is cut short, or is only a Git LFS pointer")
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        if header_size > _JSON_LIMIT_MB * 2**20:
            raise damaged
        try:
            header = json.loads(file.read(header_size))
            header.pop("__metadata__", None)
            data_size = max(tensor["data_offsets"][1] for tensor in header.values())
            if _LENGTH_BYTES + header_size + data_size != path.stat().st_size:
                raise damaged
            return sum(int(math.prod(tensor["shape"])) for tensor in header.values())
        except _MALFORMED as error:
            raise damaged from error


def _check_memory(model: str, weights: int) -> None:
    needed = weights * _BYTES_PER_WEIGHT + _BYTES_FOR_TORCH
    free = psutil.virtual_memory().available
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit))
    if needed > free:
        raise UnavailableError(
            f"{model}: is too big for this machine. Its {weights / 1e9:.1f} billion weights need "
            f"about {needed / 1e9:.1f} GB of memory in float32, and {free / 1e9:.1f} GB is free. "
            "Try a smaller model of the same family."
        )
