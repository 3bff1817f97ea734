"""Describes, as plain JSON, the images or sound that one model needs besides its tokens.

Models take pixels in many forms, such as whole images, tiles or a flat list of patches. The form
is found once, by trial, in `models/inputs`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Dict, Sequence

from compat_harness.noise import noise

# Describes one argument of a model's `forward`. It is made by one of the next three functions.
Argument = Dict[str, Any]


def signal(*shape: int) -> Argument:
    """Describe a tensor of pixels or sound, which is filled with noise."""
    return {"signal": list(shape)}


def ones(*shape: int) -> Argument:
    """Describe a mask that hides nothing."""
    return {"ones": list(shape)}


def integers(values: Sequence[Any]) -> Argument:
    """Describe a tensor of whole numbers, such as the sizes of images."""
    return {"integers": list(values)}


@dataclass(frozen=True)
class Feed:
    """What to give one model, and what to read from it. An empty feed means tokens and logits."""

    arguments: dict[str, Argument] = field(default_factory=dict)
    # Tokens to put before each row's text. They hold the places of the image or the audio.
    prefix: list[list[int]] = field(default_factory=list)
    placeholder: int | None = None  # the token id that holds such a place
    # Masks that have an entry for each token, by name, with the shape of one token's entry.
    token_masks: dict[str, list[int]] = field(default_factory=dict)
    last_token: int | None = None  # what each row must end with, for a model that pools there
    # The fields of the model's output to compare, each with its usual magnitude.
    outputs: dict[str, float] = field(default_factory=dict)

    @property
    def prefix_length(self) -> int:
        return len(self.prefix[0]) if self.prefix else 0

    def tensors(self, dtype: Any, device: str) -> dict[str, Any]:
        """Return the arguments as tensors. Signals get the model's dtype."""
        import torch

        tensors = {}
        for name, argument in self.arguments.items():
            if "signal" in argument:
                tensor = torch.from_numpy(noise(name, argument["signal"])).to(dtype)
            elif "ones" in argument:
                tensor = torch.ones(argument["ones"], dtype=torch.long)
            else:
                tensor = torch.tensor(argument["integers"])
            tensors[name] = tensor.to(device)
        return tensors
