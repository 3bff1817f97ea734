"""Finds the range of a library that a project declares. A setup.py is read, and never run."""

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

from compat.facts import ranges, tomllib
from compat.files import read_output
from compat.wheels import syntax

_LARGEST_FILE_MB = 5
_WHEEL_METADATA = "*.dist-info/METADATA"
# The project's name, as pyproject.toml, setup.cfg, setup.py and built metadata write it.
_OWN_NAME = re.compile(r"""(?mi)^\s*name\s*[=:]\s*["']?([\w.-]+)""")
# The files that may declare a range, the most trusted first.
_DECLARING_FILES = (
    _WHEEL_METADATA,
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "requirements.txt",
    "requirements/requirements.txt",
    "PKG-INFO",
    "requirements*.txt",
    "requirements/*.txt",
    "environment.y*ml",
)
_PROJECT_ROOT_MARKS = ("pyproject.toml", "setup.cfg", "setup.py", "requirements.txt", ".git")
# What may follow a requirement on its line: a comment, an option such as --hash, or a backslash.
_AFTER_REQUIREMENT = re.compile(r"\s#|\s--|\\$")
# What may precede it: the key in setup.cfg, or the dash of a list in environment.yml.
_BEFORE_REQUIREMENT = re.compile(r"(?m)^(install_requires\s*=| *- )")
_POETRY_SHORTHAND = re.compile(
    r"(?P<operator>[\^~])(?P<version>(?P<major>\d+)(?:\.(?P<minor>\d+))?.*)"
)


@dataclass(frozen=True)
class Declared:
    """The releases of a library that a project says it works with."""

    ranges: tuple[SpecifierSet, ...]  # several, if environment markers choose between them
    origin: str  # the file or the option that states them

    @property
    def is_bounded(self) -> bool:
        """Say whether the declaration says more than the library's name."""
        return bool(str(self))

    def admits(self, version: str) -> bool:
        """Say whether a release lies in any of the ranges."""
        return any(allowed.contains(version, prereleases=True) for allowed in self.ranges)

    def __str__(self) -> str:
        return " or ".join(map(_lower_bound_first, self.ranges))


def _lower_bound_first(allowed: SpecifierSet) -> str:
    """Write a range as ">=4.4,<5". In reverse order, ">" sorts before "<"."""
    return ",".join(sorted(map(str, allowed), reverse=True))


def find(path: Path, package: str) -> Declared | None:
    """Return what the project around `path` declares, or None if it does not name the package.

    The first file that gives bounds wins over any that only names the package.
    """
    root = _project_root(path)
    first_unbounded = None
    for file in _declaring_files(root):
        allowed = _ranges_in(file, package)
        if not allowed:
            continue
        declared = Declared(allowed, origin=file.relative_to(root).as_posix())
        has_bounds = any(len(specifiers) > 0 for specifiers in allowed)
        if has_bounds:
            return declared
        first_unbounded = first_unbounded or declared
    return first_unbounded


def import_name(path: Path) -> str:
    """Return the name of the project around `path`, spelt as a module's would be, or ""."""
    for file in _declaring_files(_project_root(path)):
        if file.suffix in (".txt", ".yml", ".yaml"):
            continue
        if stated := _OWN_NAME.search(read_output(file, _LARGEST_FILE_MB)):
            return canonicalize_name(stated[1]).replace("-", "_")
    return ""


def _project_root(path: Path) -> Path:
    """Return the nearest project folder at or above `path`, or else `path` itself."""
    start = path.resolve()
    if len(list(start.glob(_WHEEL_METADATA))) == 1:  # an unpacked wheel
        return start
    for folder in (start, *start.parents):
        if any(os.path.exists(folder / mark) for mark in _PROJECT_ROOT_MARKS):
            return folder
    return start


def _declaring_files(root: Path) -> Iterator[Path]:
    for pattern in _DECLARING_FILES:
        yield from filter(Path.is_file, sorted(root.glob(pattern)))


def _ranges_in(file: Path, package: str) -> tuple[SpecifierSet, ...]:
    """Return the ranges that one file gives for a package."""
    requirements = [
        requirement
        for requirement in _requirements_in(file)
        if canonicalize_name(requirement.name) == package
    ]
    # A first one with no marker holds everywhere. Those after it belong to extras.
    if requirements and not requirements[0].marker:
        return (requirements[0].specifier,)
    return tuple(requirement.specifier for requirement in requirements)


def _requirements_in(file: Path) -> Iterator[Requirement]:
    for line in _candidate_lines(file):
        text = _AFTER_REQUIREMENT.split(line.strip())[0].strip()
        with suppress(InvalidRequirement):
            yield Requirement(text)


def _candidate_lines(file: Path) -> list[str]:
    """Return the pieces of a file that may be requirements. A malformed file has none."""
    if file.suffix == ".py":
        try:
            return _lines_of_setup_py(syntax.parse(file.read_bytes()))
        except syntax.UNREADABLE:
            return []
    text = read_output(file, _LARGEST_FILE_MB)
    if file.suffix == ".toml":
        try:
            return list(_lines_of_pyproject(tomllib.loads(text)))
        except (tomllib.TOMLDecodeError, AttributeError, TypeError):  # or a key of the wrong type
            return []
    if file.name in ("PKG-INFO", "METADATA"):
        return re.findall(r"(?m)^Requires-Dist:(.*)", text)
    return _BEFORE_REQUIREMENT.sub("", text).splitlines()


def _lines_of_setup_py(tree: ast.Module) -> list[str]:
    """Return the strings in `install_requires=`, and then every string that compares versions."""
    lines = []
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg == "install_requires":
            lines += syntax.strings_in(node)
    # The list is often built in a variable, somewhere else in the file.
    return lines + [text for text in syntax.strings_in(tree) if re.search("[<>=]", text)]


def _lines_of_pyproject(document: dict[str, Any]) -> Iterator[str]:
    """Yield the standard dependencies, then Poetry's, and then those of the extras."""
    project = document.get("project", {})
    yield from map(str, project.get("dependencies", ()))
    poetry = document.get("tool", {}).get("poetry", {}).get("dependencies", {})
    for name, entry in poetry.items():
        constraint = entry.get("version", "") if isinstance(entry, dict) else entry
        yield name + _specifier_from_poetry(constraint if isinstance(constraint, str) else "")
    for extra in project.get("optional-dependencies", {}).values():
        yield from map(str, extra)


def _specifier_from_poetry(constraint: str) -> str:
    """Translate a constraint of Poetry's, such as "^4.38", "~4.38", "4.38.2" or "*"."""
    if shorthand := _POETRY_SHORTHAND.fullmatch(constraint.strip()):
        major, minor = shorthand["major"], shorthand["minor"]
        # A caret allows later minors, except before 1.0. A tilde does so only if it names none.
        allows_later_minors = minor is None or (shorthand["operator"] == "^" and major != "0")
        ceiling = str(int(major) + 1) if allows_later_minors else f"{major}.{int(minor) + 1}"
        return f"{ranges.at_least(shorthand['version'])},{ranges.below(ceiling)}"
    if constraint == "*":
        return ""
    return f"=={constraint}" if constraint[:1].isdigit() else constraint
