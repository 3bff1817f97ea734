"""What the installed distributions require, and which import packages each provides."""

import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import Distribution

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from compat.machine.interpreter import Interpreter, head_of

_ML = re.compile(
    r"torch.*|pytorch.*|triton.*|transformers|accelerate|tokenizers|safetensors|huggingface-hub"
    r"|numpy|peft|trl|diffusers|datasets|sentence-transformers|bitsandbytes|deepspeed|vllm|timm"
    r"|flash-?attn.*|flashinfer.*|xformers|mslk|sageattention|einops|kernels|liger-kernel"
    r"|nvidia-.*|pynvml|cuda-.*"
)
_REQUIRES = re.compile(r"^Requires-Dist: (?!.*\bextra\b)(.+)", re.MULTILINE)
_IMPORT_PACKAGE = re.compile(r"^(\w+)(?:/__init__)?\.py,", re.MULTILINE)
# Namespaces, and folders that many wheels ship by accident.
_SHARED_NAMES = {
    "nvidia", "google", "backports", "tests", "test", "docs", "examples", "scripts",
    "benchmarks", "tools", "utils", "src", "__init__",
}  # fmt: skip


def is_ml(name: str) -> bool:
    return bool(_ML.fullmatch(name))


def declared(distribution: Distribution, environment: Interpreter) -> Iterator[Requirement]:
    """Its requirements on this platform and with no extras, under their canonical names."""
    markers = {
        "python_version": environment.version.rpartition(".")[0],
        "python_full_version": environment.version,
    }
    for line in _REQUIRES.findall(head_of(distribution)):
        with suppress(InvalidRequirement):
            needed = Requirement(line)
            needed.name = canonicalize_name(needed.name)
            if not needed.marker or needed.marker.evaluate(markers):
                yield needed


def requirements(environment: Interpreter) -> dict[str, tuple[str, ...]]:
    """What each ML package needs of the others."""
    return {
        name: tuple(f"{r.name}{r.specifier}" for r in declared(found, environment) if is_ml(r.name))
        for name, found in environment.distributions().items()
        if is_ml(name)
    }


def shared_imports(environment: Interpreter) -> dict[str, tuple[str, ...]]:
    """Import packages that several distributions wrote to one folder, as `name==version`."""
    owners: dict[tuple[str, str], list[str]] = {}
    for name, version, distribution in environment.installed:
        with suppress(OSError, ValueError):
            record = distribution.read_text("RECORD") or ""
            for module in set(_IMPORT_PACKAGE.findall(record)) - _SHARED_NAMES:
                place = (module, str(distribution.locate_file("")))
                owners.setdefault(place, []).append(f"{name}=={version}")
    return {module: tuple(sorted(names)) for (module, _), names in owners.items() if len(names) > 1}
