"""Finds a checkpoint's safetensors files, and sizes them by their headers. No weight is read.

Such a file starts with the length of its header, which is JSON and has each tensor's shape.
"""

import json
import math
import os
from contextlib import suppress
from pathlib import Path

from compat.errors import CompatError
from compat.facts.models import StoredWeights
from compat.machine import hub
from compat_harness.models.families import WEIGHTS

_INDEX = f"{WEIGHTS}.index.json"
_LENGTH_BYTES = 8
_LARGEST_HEADER = 100_000_000  # the format's own limit
# What reading JSON of the wrong shape can raise.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class UnusableWeightsError(Exception):
    """Some weights are absent or damaged. The message is worded to follow the model's name."""

    @classmethod
    def for_lack_of(cls, name: str) -> "UnusableWeightsError":
        """Return the error for a file that is not there."""
        return cls(f"has no {name}; pickled weights are never loaded")


def file_names(folder: Path) -> list[str]:
    """Return the name of the one weights file, or else of every shard that the index lists."""
    if (folder / WEIGHTS).exists() or not (folder / _INDEX).exists():
        return [WEIGHTS]
    try:
        return sorted(
            set(map(str, json.loads((folder / _INDEX).read_bytes())["weight_map"].values()))
        )
    except _MALFORMED as error:
        raise UnusableWeightsError(f"its {_INDEX} is damaged") from error


def size_of(folder: Path, *, whole: bool = True) -> StoredWeights:
    """Return the size of a folder's weights. Unless they must be `whole`, their headers do."""
    sizes = [size for name in file_names(folder) for size in _tensor_sizes(folder / name, whole)]
    return StoredWeights(sum(values for values, _ in sizes), sum(size for _, size in sizes))


def in_folder(folder: Path) -> StoredWeights | None:
    """Return the size of a folder's weights, or None if some are absent or cannot be read."""
    with suppress(UnusableWeightsError, OSError):  # the config still gives a count
        return size_of(folder, whole=False)
    return None


def on_hub(repository: str, revision: str | None) -> StoredWeights | None:
    """Return the size of a Hub model's weights, or None if their headers cannot be had."""
    try:
        with hub.client(repository) as client:
            metadata = client.get_safetensors_metadata(repository, revision=revision)
    except CompatError:  # also if the client is too old to ask for them
        return None
    tensors = [
        tensor for file in metadata.files_metadata.values() for tensor in file.tensors.values()
    ]
    return StoredWeights(
        sum(tensor.parameter_count for tensor in tensors),
        sum(tensor.data_offsets[1] - tensor.data_offsets[0] for tensor in tensors),
    )


def _tensor_sizes(path: Path, whole: bool) -> list[tuple[int, int]]:
    """Return the number of values, and of bytes, of each tensor in a file."""
    if not os.path.isfile(path):
        raise UnusableWeightsError.for_lack_of(path.name)
    with path.open("rb") as file, suppress(*_MALFORMED):
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        header = json.loads(file.read(length if length <= _LARGEST_HEADER else 0))
        header.pop("__metadata__", None)
        tensors = [(tensor["shape"], *tensor["data_offsets"]) for tensor in header.values()]
        expected = _LENGTH_BYTES + length + max(end for _, _, end in tensors)
        if not whole or expected == path.stat().st_size:
            return [(math.prod(map(int, shape)), int(end - start)) for shape, start, end in tensors]
    raise UnusableWeightsError(f"its {path.name} is cut short, or is only a Git LFS pointer")
