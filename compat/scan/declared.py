"""The range of a library that a project declares. setup.py is read, never run."""

import ast
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from compat.facts import tomllib
from compat.files import read_output
from compat.history import syntax

_LIMIT_MB = 5
_FILES = (
    "pyproject.toml", "setup.cfg", "setup.py", "requirements.txt", "requirements/requirements.txt",
    "PKG-INFO", "requirements*.txt", "requirements/*.txt", "environment.y*ml",
)  # fmt: skip
_ROOT_MARKS = ("pyproject.toml", "setup.cfg", "setup.py", "requirements.txt", ".git")


@dataclass(frozen=True)
class Declared:
    """Alternatives arise from environment markers."""

    ranges: tuple[SpecifierSet, ...]
    origin: str

    def admits(self, version: str) -> bool:
        return any(each.contains(version, prereleases=True) for each in self.ranges)

    def __str__(self) -> str:
        return " or ".join(",".join(sorted(map(str, r), reverse=True)) for r in self.ranges)


def find(path: Path, package: str) -> Declared | None:
    """From the nearest project folder at or above `path`."""
    folders = (path.resolve(), *path.resolve().parents)
    root = next((f for f in folders if any(os.path.exists(f / m) for m in _ROOT_MARKS)), folders[0])
    unbounded = None
    for file in (each for name in _FILES for each in sorted(root.glob(name)) if each.is_file()):
        found = [each for each in _requirements(file) if canonicalize_name(each.name) == package]
        # One with no marker holds everywhere, and comes before any of an extra.
        chosen = found[:1] if found and not found[0].marker else found
        declared = Declared(tuple(r.specifier for r in chosen), file.relative_to(root).as_posix())
        if any(declared.ranges):
            return declared
        unbounded = unbounded or (declared if found else None)
    return unbounded


def _requirements(file: Path) -> Iterator[Requirement]:
    for line in _lines(file):
        with suppress(InvalidRequirement):
            yield Requirement(re.split(r"\s#|\s--|\\$", line.strip())[0].strip())


def _lines(file: Path) -> list[str]:
    if file.suffix == ".py":
        with suppress(*syntax.UNREADABLE):
            return _of_setup(syntax.parse(file.read_bytes()))
        return []
    text = read_output(file, _LIMIT_MB)
    if file.suffix == ".toml":
        with suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):
            return list(_of_pyproject(tomllib.loads(text)))
        return []
    if file.name == "PKG-INFO":
        return re.findall(r"(?m)^Requires-Dist:(.*)", text)
    return re.sub(r"(?m)^(install_requires\s*=| *- )", "", text).splitlines()


def _of_setup(tree: ast.Module) -> list[str]:
    keywords = (each for each in ast.walk(tree) if isinstance(each, ast.keyword))
    required = [t for k in keywords if k.arg == "install_requires" for t in syntax.strings(k)]
    return [*required, *(text for text in syntax.strings(tree) if re.search("[<>=]", text))]


def _of_pyproject(document: dict[str, Any]) -> Iterator[str]:
    project = document.get("project", {})
    yield from map(str, project.get("dependencies", ()))
    poetry = document.get("tool", {}).get("poetry", {}).get("dependencies", {})
    for name, wanted in poetry.items():
        text = wanted.get("version", "") if isinstance(wanted, dict) else wanted
        yield name + _from_poetry(text if isinstance(text, str) else "")
    for group in project.get("optional-dependencies", {}).values():
        yield from map(str, group)


def _from_poetry(text: str) -> str:
    if short := re.fullmatch(r"([\^~])((\d+)(?:\.(\d+))?.*)", text.strip()):
        sign, version, major, minor = short.groups()
        whole = minor is None or (sign == "^" and major != "0")
        return f">={version},<{int(major) + 1 if whole else f'{major}.{int(minor) + 1}'}"
    return f"=={text}" if text[:1].isdigit() else text.strip("*") if text == "*" else text
