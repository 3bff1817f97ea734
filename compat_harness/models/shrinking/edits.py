"""Edits to a config, which the shrinker applies together and takes back one at a time."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, Dict, Iterable, Iterator, Tuple

Config = Dict[str, Any]
Place = Tuple[str, ...]  # the keys that lead from the top of a config to one section

REMOVED = object()  # as a new value, takes the key out so that the config class works it out


@dataclass(frozen=True, eq=False)
class Edit:
    """New values for keys of one dictionary in a config, which only make sense together."""

    place: Place
    values: dict[str, Any]
    is_trait: bool = False  # whether it is there to make a setting show, rather than to shrink

    @property
    def paths(self) -> list[str]:
        """Return the edited keys as dotted paths, such as "text_config.rope_theta"."""
        return [".".join([*self.place, key]) for key in self.values]


def sections(config: Config, place: Place = ()) -> Iterator[tuple[Place, Config]]:
    """Yield the config and each dictionary inside it, such as a tower's or RoPE's, by place."""
    yield place, config
    for key, value in config.items():
        if isinstance(value, dict) and key not in ("id2label", "label2id"):
            yield from sections(value, (*place, key))


def applied(config: Config, edits: Iterable[Edit]) -> Config:
    """Return a copy of the config with these edits made, in order."""
    edited = copy.deepcopy(config)
    for edit in edits:
        section = edited
        for key in edit.place:
            section = section.get(key, {})  # an earlier edit may have removed it
        for key, value in edit.values.items():
            if value is REMOVED:
                section.pop(key, None)
            else:
                section[key] = copy.deepcopy(value)
    return edited


def is_count(value: Any) -> bool:
    """Say whether a value is a whole number. In Python, True is one too."""
    return isinstance(value, int) and not isinstance(value, bool)


def are_counts(value: Any) -> bool:
    """Say whether a value is a list of whole numbers, and not empty."""
    return isinstance(value, list) and bool(value) and all(map(is_count, value))


def first_key(section: Config, *keys: str) -> str | None:
    """Return the first of these keys that holds a positive whole number."""
    return next((key for key in keys if is_count(section.get(key)) and section[key] > 0), None)
