"""Reads a requirements file, with the files that it includes by `-r` and `-c`.

The format is pip's. An option that does not decide which packages are installed is passed over.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from compat.errors import InputError
from compat.requirements.model import Declaration, Dependency, build_of_index, wheel_at
from compat.requirements.target import Target

_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(?P<name>--[\w-]+|-\w)[\s=]*(?P<value>.*)")
_OPTIONS_OF_A_REQUIREMENT = re.compile(r"\s--?[a-z].*")  # such as --hash
_NAME_IN_ADDRESS = re.compile(r"[#&]egg=([\w.-]+)")
_REPOSITORY_NAME = re.compile(r"\w+\+\w+://.*/([\w.-]+?)(?:\.git)?/?(?:[@#].*)?$")
_PATH_OR_ADDRESS = re.compile(r"[./~\\$]|[\w+]+:[/\\]|[\w./-]+\.(?:whl|zip|tar\.gz)$|[\w.-]+/")
_INCLUDES = {"-r": False, "--requirement": False, "-c": True, "--constraint": True}
_SOURCES = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--index")
_LONGEST_QUOTE = 60


def parse(path: Path, target: Target, read_text: Callable[[Path], str]) -> Declaration:
    """Return what a requirements file declares. `read_text` gives the text of any file."""
    reader = RequirementsReader(target, read_text)
    reader.include(path)
    return reader.declaration(str(path))


class RequirementsReader:
    """Gathers the lines of one run of pip, which may come from several files."""

    def __init__(self, target: Target, read_text: Callable[[Path], str]) -> None:
        self._target = target
        self._read_text = read_text
        self._entries: list[Dependency] = []
        self._elsewhere: set[str] = set()
        self._included: set[tuple[str, bool]] = set()
        self.build: str | None = None  # of torch, if one of PyTorch's indexes is named

    def declaration(self, origin: str) -> Declaration:
        """Return all that has been read."""
        entries = tuple(replace(entry, build=self.build) for entry in self._entries)
        return Declaration(origin, self._target, entries, elsewhere=frozenset(self._elsewhere))

    def include(self, path: Path, *, as_constraints: bool = False) -> None:
        """Read a file, unless that has been done. Files may include one another."""
        key = (os.path.normpath(path), as_constraints)
        if key in self._included:
            return
        self._included.add(key)
        for number, line in _logical_lines(self._read_text(path)):
            try:
                self.add(line, path.parent, as_constraints=as_constraints)
            except ValueError:
                quoted = line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}..."
                hint = "; a pin takes ==" if re.fullmatch(r"[\w.-]+ ?= ?\d.*", line) else ""
                raise InputError(
                    f'{path}: line {number}: "{quoted}" is no requirement{hint}'
                ) from None

    def add(self, line: str, folder: Path, *, as_constraints: bool = False) -> None:
        """Read one requirement or option. Raise `ValueError` if the line is neither."""
        option = _OPTION.fullmatch(line)
        if option is None:
            self._add_requirement(_OPTIONS_OF_A_REQUIREMENT.sub("", line), as_constraints)
            return
        name, value = option["name"], option["value"].strip("'\"")
        if name in _INCLUDES and "://" in value:
            raise InputError(f"{name} {value}: an address is not fetched; save that file first")
        if name in _INCLUDES:
            included = Path(os.path.normpath(folder / value))
            self.include(included, as_constraints=as_constraints or _INCLUDES[name])
        elif name in _SOURCES:
            self.build = build_of_index(value) or self.build
        elif name == "--torch-backend" and value != "auto":
            self.build = value
        elif name in ("-e", "--editable"):
            self._add_requirement(value, as_constraints)

    def _add_requirement(self, text: str, is_constraint: bool) -> None:
        if _PATH_OR_ADDRESS.match(text):
            address, _, marker = text.partition("; ")
            entry = _entry_at(address.strip())
        else:
            requirement = Requirement(text)
            entry, marker = Dependency.of(requirement), str(requirement.marker or "")
        if entry is None:
            return  # a folder, whose name only a build could tell
        if self._target.meets(marker):
            self._entries.append(replace(entry, is_constraint=is_constraint))
        else:
            self._elsewhere.add(entry.name)


def _entry_at(address: str) -> Dependency | None:
    """Return the entry for a bare path or address, if it shows which package that holds."""
    if wheel := wheel_at(address):
        return wheel
    named = _NAME_IN_ADDRESS.search(address) or _REPOSITORY_NAME.match(address)
    return replace(Dependency.of(Requirement(named[1])), address=address) if named else None


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that says something, with its number. A backslash continues a line."""
    pending, first_number = "", 0
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        first_number = first_number if pending else number
        line = _COMMENT.sub("", line).rstrip()
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if pending.strip():
                yield first_number, pending.strip()
            pending = ""
