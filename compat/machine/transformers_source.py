"""Reads from transformers' source which model types it knows, and which attention it allows them.

A model class declares that with flags, such as `_supports_sdpa = True`. The source is parsed and
never imported, so this works when torch is broken or absent.
"""

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from compat.facts.model_support import FLAGS, Support

_FLAG_OF_ATTRIBUTE = {
    "_supports_sdpa": "sdpa",
    "_supports_flash_attn": "flash",
    "_supports_flash_attn_2": "flash",  # its name in older releases
    "_supports_flex_attn": "flex",
}
# The files in models/auto/ that hold the mappings from a model type. They differ between releases.
_MAPPING_FILES = ("auto_mappings.py", "configuration_auto.py", "modeling_auto.py")
# One item of such a mapping: `("llama", "LlamaModel")` or `"llama": "LlamaModel"`.
_MAPPING_ITEM = re.compile(r'"([\w.-]+)"\s*[,:]\s*\(?\s*"([\w.]+)"')
# The mappings to a model's class, from the most preferred.
_CLASS_MAPPINGS = (
    "MODEL_FOR_CAUSAL_LM_MAPPING_NAMES",
    "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES",
    "MODEL_MAPPING_NAMES",
)
_OTHER_FRAMEWORKS = ("modeling_tf_", "modeling_flax_")


class TransformersSource:
    """The source of one release, in the folder of its `transformers` package."""

    def __init__(self, folder: Path) -> None:
        self._models = folder / "models"

    @cached_property
    def model_types(self) -> dict[str, str]:
        """Return every model type that the release knows, with the name of its config class."""
        return self._mapping("CONFIG_MAPPING_NAMES")

    def support(self, model_type: str) -> Support | None:
        """Return what the release allows a model type, or None if the source cannot be followed."""
        if not self.model_types:
            return None
        if model_type not in self.model_types:
            return Support(False)  # the release does not have this type
        classes = self._classes_of(model_type)
        model_class = self._model_classes.get(model_type) or _only_base_class(classes)
        if model_class not in classes:
            return Support(True)  # the type exists, but nothing is known of its flags
        flags: dict[str, bool | None] = {}
        for flag, value in _flag_settings(model_class, classes):
            flags.setdefault(flag, value)
        # A flag that no class sets is False, as it is in PreTrainedModel.
        return Support(True, *(flags.get(flag, False) for flag in FLAGS))

    def folder_of(self, model_type: str) -> str:
        """Return the name of a model type's folder, under `models/` or `models/deprecated/`."""
        return self._special_folders.get(model_type, model_type.replace("-", "_"))

    def _classes_of(self, model_type: str) -> dict[str, ast.ClassDef]:
        name = self.folder_of(model_type)
        classes = {}
        for folder in (self._models / name, self._models / "deprecated" / name):
            for path in folder.glob("modeling_*.py"):
                if not path.name.startswith(_OTHER_FRAMEWORKS):
                    classes.update(_classes_in(path))
        return classes

    @cached_property
    def _special_folders(self) -> dict[str, str]:
        """Return the folder of each model type whose folder is not named after it."""
        return self._mapping("SPECIAL_MODEL_TYPE_TO_MODULE_NAME")

    @cached_property
    def _model_classes(self) -> dict[str, str]:
        """Return the name of the class that a user would load for each model type."""
        classes: dict[str, str] = {}
        for name in reversed(_CLASS_MAPPINGS):  # so that the most preferred overwrites the others
            classes.update(self._mapping(name))
        return classes

    def _mapping(self, name: str) -> dict[str, str]:
        """Return the items of every top-level statement that builds or updates a mapping."""
        # A statement is a line that starts with the name, and the indented lines that follow it.
        statement = rf"^{name}\b.*(?:\n[ \t].*|\n(?=\n[ \t]))*"
        statements = re.findall(statement, self._mapping_source, re.MULTILINE)
        return dict(_MAPPING_ITEM.findall("".join(statements)))

    @cached_property
    def _mapping_source(self) -> str:
        paths = (self._models / "auto" / name for name in _MAPPING_FILES)
        return "\n".join(path.read_text(errors="replace") for path in paths if path.is_file())


def _classes_in(path: Path) -> dict[str, ast.ClassDef]:
    try:
        module = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return {}
    return {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}


def _only_base_class(classes: dict[str, ast.ClassDef]) -> str:
    """Return the model's base class, such as "LlamaPreTrainedModel", if it has exactly one."""
    bases = [name for name in classes if name.endswith("PreTrainedModel")]
    return bases[0] if len(bases) == 1 else ""


def _flag_settings(
    name: str, classes: dict[str, ast.ClassDef]
) -> Iterator[tuple[str, bool | None]]:
    """Yield each setting of a flag in a class and its bases, the one that Python would use first.

    The value is None where the source does not show it.
    """
    definition = classes[name]
    yield from _own_flag_settings(definition)
    # Leaving this class out ends the search even if the bases form a loop.
    others = {other: node for other, node in classes.items() if other != name}
    for base in map(ast.unparse, definition.bases):
        if base in others:
            yield from _flag_settings(base, others)
        elif base != "PreTrainedModel" and base.endswith("Model"):
            # It inherits from another model's class, which may set any flag.
            yield from ((flag, None) for flag in FLAGS)


def _own_flag_settings(definition: ast.ClassDef) -> Iterator[tuple[str, bool | None]]:
    """Yield the flags that a class's own body sets, from its last line to its first."""
    for statement in reversed(definition.body):
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                setting = bool(value.value) if isinstance(value, ast.Constant) else None
            case ast.FunctionDef(name):  # a property
                setting = None
            case _:
                continue
        if name in _FLAG_OF_ATTRIBUTE:
            yield _FLAG_OF_ATTRIBUTE[name], setting
