"""Reads from transformers' source which model types it knows and which paths it allows them."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from compat.facts.model_support import FLAGS, Support

_ATTRIBUTES = {
    "_supports_sdpa": "sdpa",
    "_supports_flash_attn": "flash",
    "_supports_flash_attn_2": "flash",
    "_supports_flex_attn": "flex",
}
_PAIR = re.compile(r'"([\w.-]+)"\s*[,:]\s*\(?\s*"([\w.]+)"')
_CLASS_MAPPINGS = (
    "MODEL_FOR_CAUSAL_LM_MAPPING_NAMES",
    "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES",
    "MODEL_MAPPING_NAMES",
)


class TransformersSource:
    def __init__(self, folder: Path) -> None:
        self._models = folder / "models"

    @cached_property
    def _auto_source(self) -> str:
        names = ("auto_mappings.py", "configuration_auto.py", "modeling_auto.py")
        paths = (self._models / "auto" / name for name in names)
        return "\n".join(path.read_text(errors="replace") for path in paths if path.is_file())

    def _mapping(self, name: str) -> dict[str, str]:
        """The pairs in each top-level statement that builds or updates the mapping."""
        blocks = re.findall(
            rf"^{name}\b.*(?:\n[ \t].*|\n(?=\n[ \t]))*", self._auto_source, re.MULTILINE
        )
        return dict(_PAIR.findall("".join(blocks)))

    @cached_property
    def model_types(self) -> dict[str, str]:
        return self._mapping("CONFIG_MAPPING_NAMES")

    @cached_property
    def _folders(self) -> dict[str, str]:
        return self._mapping("SPECIAL_MODEL_TYPE_TO_MODULE_NAME")

    @cached_property
    def _classes(self) -> dict[str, str]:
        mappings = map(self._mapping, reversed(_CLASS_MAPPINGS))
        return {kind: name for mapping in mappings for kind, name in mapping.items()}

    def support(self, model_type: str) -> Support | None:
        """None if the source is not laid out as expected."""
        if model_type not in self.model_types:
            return Support(False) if self.model_types else None
        name = self._folders.get(model_type, model_type.replace("-", "_"))
        classes = {
            node.name: node
            for folder in (self._models / name, self._models / "deprecated" / name)
            for path in folder.glob("modeling_*.py")
            if not path.name.startswith(("modeling_tf_", "modeling_flax_"))
            for node in _classes_in(path)
        }
        bases = [each for each in classes if each.endswith("PreTrainedModel")]
        chosen = self._classes.get(model_type, bases[0] if len(bases) == 1 else "")
        if chosen not in classes:
            return Support(True)
        flags: dict[str, bool | None] = {}
        for flag, value in _flags(chosen, classes):
            flags.setdefault(flag, value)
        return Support(True, *(flags.get(flag, False) for flag in FLAGS))


def _classes_in(path: Path) -> list[ast.ClassDef]:
    try:
        return [
            node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ClassDef)
        ]
    except (OSError, SyntaxError, ValueError):
        return []


def _flags(name: str, classes: dict[str, ast.ClassDef]) -> Iterator[tuple[str, bool | None]]:
    """Each setting of a flag, the one that Python would use first. A computed one is None."""
    node = classes[name]
    for statement in reversed(node.body):
        match statement:
            case ast.Assign([ast.Name(key)], value) | ast.AnnAssign(ast.Name(key), _, value) if (
                key in _ATTRIBUTES
            ):
                yield (
                    _ATTRIBUTES[key],
                    bool(value.value) if isinstance(value, ast.Constant) else None,
                )
            case ast.FunctionDef(key) if key in _ATTRIBUTES:
                yield _ATTRIBUTES[key], None
    others = {key: value for key, value in classes.items() if key != name}
    for base in map(ast.unparse, node.bases):
        if base in others:
            yield from _flags(base, others)
        elif base != "PreTrainedModel" and base.endswith("Model"):
            yield from ((flag, None) for flag in FLAGS)
