"""Reads what a release chooses when it is told nothing, and what it makes of a model's config."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterator, Mapping

import transformers

from compat_harness.adapters import settings_of
from compat_harness.diff.loading import attention_of

# The settings whose default matters even to a model that does not set them.
_DECODING = (
    *("max_length", "min_length", "do_sample", "num_beams", "temperature", "top_k", "top_p"),
    *("repetition_penalty", "length_penalty", "no_repeat_ngram_size", "early_stopping"),
)
# These keys of a config say where it came from or how to compute, and not what.
_BOOKKEEPING = (
    *("_", "transformers_version", "architectures", "dtype", "torch_dtype", "use_cache"),
    *("cache_implementation", "output_", "return_dict", "attn_implementation"),
)


@dataclass(frozen=True)
class Defaults:
    """What a model is like when it is loaded with no arguments."""

    dtype: Any
    attention: str
    generation: dict[str, Any]  # each setting's value in effect
    chosen: frozenset[str]  # the settings that are the model's own, and not the release's

    @classmethod
    def of(cls, model: Any) -> Defaults:
        """Read a freshly loaded model."""
        if not generates(model):
            return cls(model.dtype, attention_of(model), {}, frozenset())
        blank = _settings_in_effect(transformers.GenerationConfig())
        own = _settings_in_effect(model.generation_config)
        chosen = frozenset(name for name, value in own.items() if value != blank.get(name))
        return cls(model.dtype, attention_of(model), own, chosen)

    def generation_lost_in(self, other: Defaults) -> dict[str, Any]:
        """Return our value of each generation setting that `other` has otherwise."""
        if not (self.generation and other.generation):
            return {}
        return {
            name: self.generation.get(name)
            for name in sorted(self.chosen | other.chosen | set(_DECODING))
            if _meaning(self.generation.get(name)) != _meaning(other.generation.get(name))
        }


def generates(model: Any) -> bool:
    """Say whether users call `generate` on this model. Old releases let a masked LM claim it."""
    return bool(model.can_generate()) and not type(model).__name__.endswith("ForMaskedLM")


def _settings_in_effect(config: Any) -> dict[str, Any]:
    # From 5.0 an unset value is None, and `generate` fills it in from this table.
    fallbacks: dict[str, Any] = getattr(config, "_get_default_generation_params", dict)()
    own = {name: value for name, value in settings_of(config).items() if value is not None}
    return {name: value for name, value in {**fallbacks, **own}.items() if _matters(name)}


def _meaning(value: Any) -> Any:
    """Return one spelling for values that mean the same, such as `2` and `[2]`."""
    if value is False or value == []:
        return None
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _matters(name: str) -> bool:
    return not name.startswith(_BOOKKEEPING)


@dataclass(frozen=True)
class ConfigChange:
    """A key of the model's config that both sides have, with other values."""

    path: tuple[str, ...]
    before: Any
    after: Any

    def __str__(self) -> str:
        return f"{'.'.join(self.path)} {self.before!r} -> {self.after!r}"

    def undo_in(self, arguments: dict[str, Any]) -> None:
        """Add the argument of `from_pretrained` that sets the old value."""
        for name in self.path[:-1]:
            arguments = arguments.setdefault(name, {})
        arguments[self.path[-1]] = self.before


def config_changes(
    before: Mapping[str, Any], after: Mapping[str, Any], path: tuple[str, ...] = ()
) -> Iterator[ConfigChange]:
    """Yield what differs between two readings of a config, and of the configs inside it."""
    for name, old in before.items():
        new = after.get(name, old)
        if isinstance(old, dict) and isinstance(new, dict) and name.endswith("_config"):
            yield from config_changes(old, new, (*path, name))
        elif old != new and _matters(name):
            yield ConfigChange((*path, name), old, new)
