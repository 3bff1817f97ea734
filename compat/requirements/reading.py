"""Tells which kind of file a project's declaration is, and has it read.

A *declaration* is what one file asks for on a *target*, which is one Python and platform. Every
failure is an `InputError` that names the file.
"""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from packaging.utils import canonicalize_name

from compat.errors import InputError
from compat.facts import tomllib
from compat.files import read_output
from compat.requirements import locks, pyproject, requirements_txt
from compat.requirements.model import Declaration
from compat.requirements.target import Target

# The files that may hold a project's exact versions, the most trusted first.
PIN_FILES = ("uv.lock", "pylock.toml", "poetry.lock", "requirements.lock", "requirements.txt")

_LIMIT_MB = 32
# The first of these lines that a file has tells its kind, so that it is known under any name.
_PARSERS = {
    re.compile(r"^content-hash *=", re.MULTILINE): locks.parse_poetry,
    re.compile(r"^lock-version *=", re.MULTILINE): locks.parse_pylock,
    re.compile(r"^\[\[package\]\]", re.MULTILINE): locks.parse_uv,
    re.compile(
        r"^\[(project|dependency-groups|build-system|tool\.)", re.MULTILINE
    ): pyproject.parse,
}


def read_file(path: Path) -> str:
    """Return the text of a file on disk."""
    return read_output(path, _LIMIT_MB)  # `pip freeze >` in PowerShell writes UTF-16


def read(
    path: Path,
    target: Target,
    options: Collection[str] = (),
    read_text: Callable[[Path], str] = read_file,
) -> Declaration:
    """Return what a file declares for a target, with these extras and dependency groups chosen.

    `read_text` gives the text of the file, and of any that it includes. Pass another to read from
    elsewhere than the disk, such as from a git ref.
    """
    text = read_text(path)
    parser = next((parser for mark, parser in _PARSERS.items() if mark.search(text)), None)
    is_named_as_toml = path.suffix.lower() == ".toml" or path.name.lower() in (
        "uv.lock",
        "poetry.lock",
    )
    if parser is None and not is_named_as_toml:
        return requirements_txt.parse(
            path, target, lambda file: text if file == path else read_text(file)
        )
    try:
        document = tomllib.loads(text)
        if parser is None:
            raise InputError(f"{path}: declares no dependencies, or is cut short")
        return parser(document, str(path), target, {canonicalize_name(name) for name in options})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except ValueError as error:  # a requirement, a version or a marker
        raise InputError(f"{path}: {' '.join(str(error).replace('^', '').split())}") from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path}: a key is missing, or has a value of the wrong type") from None


def is_toml_declaration(text: str) -> bool:
    """Say whether a text is a `pyproject.toml` or a lock file."""
    return any(mark.search(text) for mark in _PARSERS)


def find_pins(folder: Path) -> Path:
    """Return the file in a project's folder that holds its exact versions."""
    for name in PIN_FILES:
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"{folder}: has none of {', '.join(PIN_FILES)}")
