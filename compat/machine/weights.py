"""Adds up a checkpoint's weights from the headers of its safetensors files, and reads no weight.

Such a file starts with the length of its header, which is JSON and has each tensor's shape.
"""

import json
import math
from pathlib import Path

from compat.facts.models import StoredWeights

_INDEX = "model.safetensors.index.json"
_LARGEST_HEADER = 100_000_000  # the format's own limit


def in_folder(folder: Path) -> StoredWeights | None:
    """Return the size of a folder's weights, or None if some are absent or cannot be read."""
    try:
        sizes = [size for file in _files_in(folder) for size in _tensor_sizes(file)]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None  # the config still gives a count
    if not sizes:
        return None
    return StoredWeights(sum(values for values, _ in sizes), sum(size for _, size in sizes))


def on_hub(repository: str, revision: str | None) -> StoredWeights | None:
    """Return the size of a Hub model's weights, or None if their headers cannot be had."""
    from huggingface_hub import get_safetensors_metadata

    try:
        files = get_safetensors_metadata(repository, revision=revision).files_metadata.values()
    except Exception:  # its HTTP library, and so its errors, change between releases
        return None
    tensors = [tensor for file in files for tensor in file.tensors.values()]
    return StoredWeights(
        sum(tensor.parameter_count for tensor in tensors),
        sum(tensor.data_offsets[1] - tensor.data_offsets[0] for tensor in tensors),
    )


def _files_in(folder: Path) -> list[Path]:
    """Return the files that transformers would load."""
    if (folder / _INDEX).exists():
        names = json.loads((folder / _INDEX).read_bytes())["weight_map"].values()
        return [folder / Path(name).name for name in set(names)]
    return [folder / "model.safetensors"]


def _tensor_sizes(path: Path) -> list[tuple[int, int]]:
    """Return the number of values, and of bytes, of each tensor in a file."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _LARGEST_HEADER:
            raise ValueError("no safetensors file")  # such as a pointer of Git LFS
        header = json.loads(file.read(length))
    header.pop("__metadata__", None)
    sizes = []
    for tensor in header.values():
        offsets = tensor["data_offsets"]
        sizes.append((math.prod(map(int, tensor["shape"])), int(offsets[1] - offsets[0])))
    return sizes
