"""Writes a recipe's tiny checkpoint, without transformers.

A recipe describes each tensor in one of two ways. A weight has a `shape` and perhaps a `centre`,
such as 1 for a norm, and is drawn from its name. Anything with a structure of its own, such as a
table of positions, has its `dtype` and its very `bytes`.
"""

from __future__ import annotations

import base64
import json
import math
import zlib
from pathlib import Path
from typing import Any, Sequence

from compat_harness.models.recipes import Recipe
from compat_harness.noise import noise

# Biases and norms are random too, or a release that ignored them would go unseen.
_VECTOR_SPREAD = 0.15
_CONVOLUTION_GAIN = 1.6  # makes up for the share of the signal that each ReLU drops


def write_checkpoint(recipe: Recipe, folder: Path) -> None:
    """Write config.json and model.safetensors into a folder."""
    config = json.dumps(recipe.config, indent=2, sort_keys=True) + "\n"
    (folder / "config.json").write_bytes(config.encode())
    (folder / "model.safetensors").write_bytes(_safetensors_of(recipe))


def drawn(name: str, shape: Sequence[int], centre: float, seed: int, gain: float) -> Any:
    """Return one weight as a numpy array, at a scale that keeps the activations near 1."""
    return noise(f"{seed} {name}", shape, gain * _spread_of(name, shape), centre)


def packed(raw: bytes) -> str:
    """Return a tensor's bytes as a recipe keeps them."""
    return base64.b64encode(zlib.compress(raw, 9)).decode()


def _spread_of(name: str, shape: Sequence[int]) -> float:
    sides = [side for side in shape if side > 1]
    if len(sides) <= 1:
        return _VECTOR_SPREAD
    # A stack of experts, or a table of positions, is many rows that are each used alone.
    if len(shape) == 2 or shape[0] == 1 or "expert" in name:
        return 1 / math.sqrt(sides[-1])
    return _CONVOLUTION_GAIN / math.sqrt(math.prod(shape[1:]))


def _safetensors_of(recipe: Recipe) -> bytes:
    """Return the weights file. It is written here so that no release of safetensors can vary it."""
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    blocks = []
    offset = 0
    for name, tensor in sorted(recipe.tensors.items(), key=_widest_type_first):
        if "bytes" in tensor:
            block = zlib.decompress(base64.b64decode(tensor["bytes"]))
        else:
            values = drawn(name, tensor["shape"], tensor.get("centre", 0), recipe.seed, recipe.gain)
            block = values.astype("<f4").tobytes()
        header[name] = {
            "dtype": tensor.get("dtype", "F32"),
            "shape": tensor["shape"],
            "data_offsets": [offset, offset + len(block)],
        }
        blocks.append(block)
        offset += len(block)
    encoded = json.dumps(header, separators=(",", ":")).encode()
    encoded += b" " * (-len(encoded) % 8)  # so that the data starts on a multiple of 8
    return b"".join([len(encoded).to_bytes(8, "little"), encoded, *blocks])


def _widest_type_first(item: tuple[str, dict[str, Any]]) -> tuple[int, str]:
    """Order the tensors so that each starts at a multiple of its own element's size."""
    name, tensor = item
    bits = "".join(filter(str.isdigit, tensor.get("dtype", "F32")))  # BOOL has none
    return -int(bits or 8), name
