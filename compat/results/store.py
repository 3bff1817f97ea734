"""`results.json` on disk."""

import json
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from compat.errors import InputError
from compat.files import read_text, write_whole
from compat.results.model import Results, merge

SCHEMA = 1
FILE_NAME = "results.json"
_LIMIT_MB = 1024
_ADAPTER = TypeAdapter(Results)


def write(results: Results, path: Path) -> None:
    document = {"schema": SCHEMA, **_ADAPTER.dump_python(results, mode="json")}
    write_whole(path, json.dumps(document, indent=1) + "\n")


def find(path: Path) -> list[Path]:
    """A results file; a folder's own; or else those in its subfolders, as nox leaves them."""
    if not path.is_dir():
        return [path]
    own = [each for each in (path / FILE_NAME, path / f"{FILE_NAME}.gz") if each.exists()]
    return own[:1] or sorted(path.glob(f"*/{FILE_NAME}")) or [path / FILE_NAME]


def read(path: Path) -> Results:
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
    try:
        results = _ADAPTER.validate_python(document)
    except ValidationError as error:
        problems = (
            f"{path}: {'.'.join(map(str, each['loc']))}: {each['msg']}"
            for each in error.errors()[:10]
        )
        raise InputError("\n".join(problems)) from error
    listed = {environment.id for environment in results.environments}
    if orphans := {cell.environment for cell in results.cells} - listed:
        raise InputError(f"{path}: cells name an environment that is not listed: {min(orphans)}")
    return results


def read_merged(paths: Iterable[Path]) -> Results:
    return merge(read(file) for path in paths for file in find(path))
