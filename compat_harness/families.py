"""Finds model families. A family is a folder with a config and weights that the checks can load.

The shipped families, in `checkpoints/`, are tiny and "frozen": beside the weights lie goldens, the
outputs and gradients that several releases agreed on. A user's real weights have no goldens.
"""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from compat_harness import tasks

SHIPPED = Path(__file__).parent / "checkpoints"
RECIPE = "family.json"  # what `compat freeze` makes the other three files from
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
GOLDENS = "goldens.safetensors"

# What runs when no family is named. It never grows: users' tests and wrappers are written for it.
DEFAULT_FAMILIES = (
    "bloom", "falcon", "falcon-alibi", "gemma2", "gpt2", "gpt_neox",
    "llama", "mistral", "mixtral", "phi3", "qwen2", "starcoder2",
)  # fmt: skip


@dataclass(frozen=True)
class Family:
    """A checkpoint folder, and the name by which cells refer to it."""

    name: str
    folder: Path

    @property
    def is_frozen(self) -> bool:
        """Say whether this is a tiny checkpoint with goldens, rather than real weights."""
        return (self.folder / GOLDENS).is_file()

    @property
    def config(self) -> dict[str, Any]:
        """Read the checkpoint's config.json."""
        return dict(json.loads((self.folder / CONFIG).read_text(encoding="utf-8")))

    @cached_property
    def task(self) -> tasks.Task:
        """Return the kind of model that this is.

        Real weights are taken for a causal decoder. Loading refuses them if they are none.
        """
        if (self.folder / RECIPE).is_file():
            return tasks.for_config(self.config)
        return tasks.CAUSAL_DECODER


def shipped_families() -> dict[str, Family]:
    """Return the families that come with compat, by name."""
    folders = sorted(goldens.parent for goldens in SHIPPED.glob(f"*/{GOLDENS}"))
    return {folder.name: Family(folder.name, folder) for folder in folders}


def shipped_as(name: str, beside: Path) -> Family | None:
    """Return the shipped family that a name means, if it means one.

    A folder of the user's own under `beside`, named say `bert`, comes first. So a matrix keeps its
    meaning when a family of that name is added to compat.
    """
    has_own_folder = os.path.isfile(beside / name / CONFIG)
    if has_own_folder and name.lower() not in DEFAULT_FAMILIES:
        return None
    return shipped_families().get(name.lower())
