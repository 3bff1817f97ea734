"""Model families: checkpoint folders, with or without goldens."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

SHIPPED = Path(__file__).parent / "checkpoints"
RECIPE = "family.json"
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
GOLDENS = "goldens.safetensors"
# What runs when no family is named. It never grows: users' tests and wrappers are written for it.
DEFAULT_FAMILIES = (
    "bloom", "falcon", "falcon-alibi", "gemma2", "gpt2", "gpt_neox",
    "llama", "mistral", "mixtral", "phi3", "qwen2", "starcoder2",
)  # fmt: skip
CAUSAL, MASKED, SEQ2SEQ = "CausalLM", "MaskedLM", "Seq2SeqLM"  # as in AutoModelFor...
_MEANINGLESS = {CAUSAL: (), MASKED: ("generate", "packing"), SEQ2SEQ: ("packing",)}


def kind_of(config: Mapping[str, Any]) -> str:
    if config.get("is_encoder_decoder"):
        return SEQ2SEQ
    return MASKED if str((config.get("architectures") or [""])[0]).endswith(MASKED) else CAUSAL


@dataclass(frozen=True)
class Family:
    name: str
    folder: Path

    @property
    def is_frozen(self) -> bool:
        """Whether this is a tiny checkpoint with goldens, rather than real weights."""
        return (self.folder / GOLDENS).is_file()

    @property
    def kind(self) -> str:
        """Real weights are taken for a causal decoder, and refused if they are none."""
        return kind_of(self.config) if (self.folder / RECIPE).is_file() else CAUSAL

    @property
    def config(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / CONFIG).read_text(encoding="utf-8")))


def shipped_families() -> dict[str, Family]:
    folders = sorted(goldens.parent for goldens in SHIPPED.glob(f"*/{GOLDENS}"))
    return {folder.name: Family(folder.name, folder) for folder in folders}


def shipped_as(name: str, beside: Path) -> Family | None:
    """A user's own folder named, say, `bert` keeps its meaning when such a family is added."""
    is_theirs = name.lower() not in DEFAULT_FAMILIES and os.path.isfile(beside / name / CONFIG)
    return None if is_theirs else shipped_families().get(name.lower())


def applies(check: str, family: Family | None) -> bool:
    """Whether a check has a meaning for a family; `None` stands for one still on the Hub."""
    if family is None or not family.is_frozen:
        return check != "golden"
    return check not in _MEANINGLESS[family.kind]
