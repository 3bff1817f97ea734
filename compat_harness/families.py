"""Model families: checkpoint folders, with or without goldens."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SHIPPED = Path(__file__).parent / "checkpoints"
RECIPE = "family.json"
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
GOLDENS = "goldens.safetensors"


@dataclass(frozen=True)
class Family:
    name: str
    folder: Path

    @property
    def is_frozen(self) -> bool:
        """Whether this is a tiny checkpoint with goldens, rather than real weights."""
        return (self.folder / GOLDENS).is_file()

    @property
    def config(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / CONFIG).read_text(encoding="utf-8")))


def shipped_families() -> dict[str, Family]:
    folders = sorted(goldens.parent for goldens in SHIPPED.glob(f"*/{GOLDENS}"))
    return {folder.name: Family(folder.name, folder) for folder in folders}


def applies(check: str, family: Family | None) -> bool:
    """Whether a check has a meaning for a family; `None` stands for one still on the Hub."""
    return check != "golden" or (family is not None and family.is_frozen)
