"""Looks up a size in a model's config, wherever among its nested configs it is kept."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Callable, Dict, Iterator, Sequence

from torch import nn

from compat_harness import adapters
from compat_harness.models.tasks.feed import Argument

# One form in which a model might take its images or sound. Given which of the two examples are
# wanted (0, 1 or both), it returns the arguments that hold them.
Form = Callable[[Sequence[int]], Dict[str, Argument]]

_MOST_WIDTHS = 2
_ABOUT_IMAGES = re.compile("vis|image|backbone|vit|encoder")
_ABOUT_SOUND = re.compile("audio|speech|encoder|acoustic")
_ABOUT_TEXT = re.compile("text|language|llm|decoder")


@dataclass(frozen=True)
class ModelSettings:
    """A model's config as nested dictionaries, and the arguments that its `forward` takes."""

    config: dict[str, Any]
    takes: frozenset[str]
    # How many numbers the model's first layers read, for where no key of the config says so.
    input_widths: tuple[int, ...]

    @classmethod
    def of(cls, model: Any) -> ModelSettings:
        """Return the settings of a loaded model."""
        takes = frozenset(adapters.arguments_of(model))
        return cls(model.config.to_dict(), takes, _input_widths(model))

    def image(self, *keys: str, default: Any = None) -> Any:
        """Return the first of these keys that is set, looking first where images are configured."""
        return self._first(keys, _ABOUT_IMAGES, default)

    def sound(self, *keys: str, default: Any = None) -> Any:
        """Return the first of these keys that is set, looking first where sound is configured."""
        return self._first(keys, _ABOUT_SOUND, default)

    def text(self, *keys: str, default: Any = None) -> Any:
        """Return the first of these keys that is set, looking first where text is configured."""
        return self._first(keys, _ABOUT_TEXT, default)

    def first_taken(self, *names: str) -> str | None:
        """Return the first of these arguments that the model takes."""
        return next((name for name in names if name in self.takes), None)

    def _first(self, keys: Sequence[str], about: re.Pattern[str], default: Any) -> Any:
        for config in _best_first(self.config, about):
            for key in keys:
                if config.get(key) is not None:
                    return config[key]
        return default


def _input_widths(model: Any) -> tuple[int, ...]:
    """Return the widths that some layer reads and none writes, which must come from outside."""
    layers = [part for part in model.modules() if isinstance(part, (nn.Linear, nn.Conv1d))]
    written = {layer.weight.shape[0] for layer in layers}
    read = [layer.weight.shape[1] for layer in layers]
    return tuple(dict.fromkeys(width for width in read if width not in written))[:_MOST_WIDTHS]


def _best_first(config: dict[str, Any], about: re.Pattern[str]) -> Iterator[dict[str, Any]]:
    """Yield the nested configs whose names match, then the config itself, then its other ones."""
    nested = {name: value for name, value in config.items() if isinstance(value, dict)}
    for name, value in nested.items():
        if about.search(name):
            yield from _best_first(value, about)
    yield config
    for name, value in nested.items():
        if not about.search(name):
            yield from _best_first(value, about)


def first_number(value: Any) -> int:
    """Return a size that a config gives either as a number or as a list, such as (16, 16)."""
    if isinstance(value, dict):
        value = list(value.values())
    return int(value[0] if isinstance(value, (list, tuple)) else value)
