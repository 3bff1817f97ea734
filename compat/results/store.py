"""Reads and writes `results.json`."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from compat.errors import InputError, invalid
from compat.files import read_text, write_whole
from compat.results import migrate
from compat.results.model import Results, merge

SCHEMA = 1  # a new key does not raise it, since readers ignore keys that they do not know
FILE_NAME = "results.json"
_RELEASE_FILES = "transformers-*.json.gz"
_LIMIT_MB = 1024
_MOST_PROBLEMS_SHOWN = 10
_ADAPTER = TypeAdapter(Results)
# No JSON string holds a bare line break, so this cannot match inside a message.
_FINGERPRINT_VALUES = re.compile(r'"values": \[\n[^\]]*\]')


def as_json(results: Results) -> dict[str, Any]:
    """Return what a results file holds."""
    return {"schema": SCHEMA, **_ADAPTER.dump_python(results, mode="json")}


def write(results: Results, path: Path) -> None:
    """Write a results file, whole or not at all."""
    text = json.dumps(as_json(results), indent=1)
    # A line for each number would make a fingerprint longer than the rest of its cell.
    text = _FINGERPRINT_VALUES.sub(lambda values: " ".join(values[0].split()), text)
    write_whole(path, text + "\n")


def find(path: Path) -> list[Path]:
    """Return the results files that a path stands for.

    A folder stands for its own file. If it has none, it stands for those in its subfolders, which
    is where nox sessions and CI shards leave them, or else for the files of a history's releases.
    """
    if not path.is_dir():
        return [path]
    for own in (path / FILE_NAME, path / f"{FILE_NAME}.gz"):
        if own.exists():
            return [own]
    found = sorted(path.glob(f"*/{FILE_NAME}")) or sorted(path.glob(_RELEASE_FILES))
    # With nothing found, reading the usual name gives the user a message that names it.
    return found or [path / FILE_NAME]


def read(path: Path) -> Results:
    """Read one results file. Raise `InputError` if it is anything else, or is damaged."""
    document = _read_document(path)
    try:
        results = _ADAPTER.validate_python(document)
    except ValidationError as error:
        raise invalid(path, error.errors()[:_MOST_PROBLEMS_SHOWN]) from error
    listed = {environment.id for environment in results.environments}
    if unlisted := {cell.environment for cell in results.cells} - listed:
        raise InputError(f"{path}: cells name an environment that is not listed: {min(unlisted)}")
    return migrate.up_to_date(results, document)


def read_merged(paths: Iterable[Path]) -> Results:
    """Read and merge all the results that these files and folders stand for."""
    return merge(read(file) for path in paths for file in find(path))


def _read_document(path: Path) -> dict[str, Any]:
    """Return a file's JSON, if it has the schema number that this release reads."""
    try:
        document = json.loads(read_text(path, _LIMIT_MB))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(document, dict) or not isinstance(document.get("schema"), int):
        raise InputError(f'{path}: not a results file: it has no "schema" number')
    if document["schema"] != SCHEMA:
        raise InputError(
            f"{path}: has schema {document['schema']!r}, and this compat reads {SCHEMA}; "
            "upgrade compat"
        )
    return document
