"""Reads the file that `--inputs` names: one prompt a line, or JSON Lines."""

import json
import os
import re
from pathlib import Path
from typing import Any

from compat.errors import InputError, unknown
from compat.files import read_text
from compat_harness.diff.protocol import Sample

LIMIT_MB = 4
MOST_INPUTS = 200
_KEYS = ("text", "messages", "image", "audio")
_LINKS = ("url", "path", "image", "image_url", "audio", "video")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_MOST_PROBLEMS = 10
# Not `splitlines`, which also ends a line at characters that a prompt may hold.
_LINE_END = re.compile(r"\r\n|\r|\n")
_OPENS_AN_OBJECT = re.compile(r'\s*\{\s*"')


def read_inputs(path: Path) -> list[Sample]:
    """Return the file's inputs, or raise with a line for each problem in it."""
    numbered = enumerate(_LINE_END.split(read_text(path, LIMIT_MB)), start=1)
    lines = {f"line {number}": line for number, line in numbered if line.strip()}
    if not lines:
        raise InputError(f"{path}: has no inputs")
    if len(lines) > MOST_INPUTS:
        raise InputError(f"{path}: has {len(lines)} inputs; the limit is {MOST_INPUTS}")
    if not _is_json_lines(path, next(iter(lines.values()))):
        return [Sample(label, text=line) for label, line in lines.items()]

    samples, problems = [], []
    for label, line in lines.items():
        try:
            samples.append(_parse(label, line, path.absolute().parent))
        except InputError as error:
            problems.append(f"{path}: {label}: {error}")
    if problems:
        raise InputError("\n".join(problems[:_MOST_PROBLEMS]))
    return samples


def _is_json_lines(path: Path, first_line: str) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".txt":  # a prompt may itself be JSON
        return False
    return suffix in _JSON_SUFFIXES or bool(_OPENS_AN_OBJECT.match(first_line))


def _parse(label: str, line: str, folder: Path) -> Sample:
    """Return the sample on one line. A relative path starts from the file's `folder`."""
    try:
        document = json.loads(line)
        json.dumps(document, ensure_ascii=False).encode()  # no tokenizer takes half a character
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {getattr(error, 'msg', error)}") from error
    if not isinstance(document, dict):
        raise InputError('must be an object, such as {"text": "Hello"}')
    fields = {key.lower(): value for key, value in document.items() if value is not None}
    if not fields:
        raise InputError(f"needs one of {', '.join(_KEYS)}")
    if "text" in fields and "messages" in fields:
        raise InputError('has both "text" and "messages"; keep one')
    return Sample(label, **{key: _checked(key, value, folder) for key, value in fields.items()})


def _checked(key: str, value: Any, folder: Path) -> Any:
    """Return one key's value as a sample holds it."""
    if key not in _KEYS:
        raise InputError(unknown("key", key, _KEYS))
    if key == "messages":
        if not (isinstance(value, list) and value and all(map(_is_message, value))):
            raise InputError('"messages" must be a list of objects with "role" and "content"')
        if any(map(_links_to_media, value)):
            raise InputError('a message cannot link to a file; name it in "image" or "audio"')
        return value
    if not isinstance(value, str):
        raise InputError(f'"{key}" must be a string')
    if key == "text":
        return value
    file = folder / os.path.expanduser(value)
    if not os.path.isfile(file):
        raise InputError(f'"{key}" must be the path of a file, and {value} is none')
    return str(file)


def _is_message(message: Any) -> bool:
    return (
        isinstance(message, dict)
        and isinstance(message.get("role"), str)
        and isinstance(message.get("content"), str | list)
    )


def _links_to_media(message: dict[str, Any]) -> bool:
    """Say whether a message points at a picture or a sound, which would never be opened."""
    parts = [part for part in message["content"] if isinstance(part, dict)]
    return any(part.get(key) for part in parts for key in _LINKS)
