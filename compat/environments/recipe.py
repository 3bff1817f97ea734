"""Describes how to build one environment."""

from dataclasses import dataclass, field

from compat.releases.sources import Sources

FLASH_ATTN = "flash-attn"
STACK = ("torch", "transformers", "accelerate")


@dataclass(frozen=True)
class Recipe:
    """How to build an environment. `python` is also the one that `borrowed` packages are in."""

    pins: dict[str, str]
    unpinned: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()
    python: str | None = None
    sources: Sources = field(default_factory=Sources)
    project: tuple[str, ...] = ()
    compile: bool = False
    addresses: dict[str, str] = field(default_factory=dict)  # of pins that come from a git ref
    preferred: dict[str, str] = field(default_factory=dict)  # versions that a saved plan chose

    @property
    def keeps_flash_beside(self) -> bool:
        """Whether flash-attn is left to `flash.py`, and not to the resolver."""
        return FLASH_ATTN in self.pins and FLASH_ATTN not in self.borrowed
