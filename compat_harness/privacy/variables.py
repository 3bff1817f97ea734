"""Decides which values of variables are secret, and lists the ways that each may be spelled.

An environment variable is secret if its name says so, as `HF_TOKEN` does. One that compat.toml sets
for the user's tests is secret whatever its name, unless its value is short, plain or a path. The
password or token in an address is secret in both.
"""

from __future__ import annotations

import base64
import json
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Iterator, Mapping, Sequence
from urllib.parse import quote, quote_plus, unquote

from compat_harness.cells import ATTENTION_PATHS, DTYPES
from compat_harness.privacy import shapes

# The setting that holds compat.toml's own addresses, in which only the credentials are secret.
ADDRESSES = "addresses"

_SECRET_NAME = re.compile(
    r"TOKEN(?!I[SZ])|SECRET|PASS(?:WORD|WD|PHRASE)|CREDENTIAL|(?:API|ACCESS|PRIVATE)_?KEY"
    # These count only as whole words, or PATH, AUTHOR and KEYBOARD would.
    r"|(?<![A-Z])(?<!GIT_CONFIG_)(?:KEYS?|PAT|PASS|AUTH|AUTHORIZATION|COOKIE|WEBHOOK|JWT)(?![A-Z])"
    r"|_PWD?$",
    re.IGNORECASE,
)
_PATH_NAME = re.compile(r"(?:PATH|FILE|DIR|HOME|SOCK|CACHE)$", re.IGNORECASE)
_PATH = re.compile(r"[\w.~:-]*[/\\]")
# A version, a list of numbers, or one word. Hiding such a setting would garble ordinary text.
_PLAIN_SETTING = re.compile(r"\d{1,4}(?:[.,;]\d{1,4})+[\w.+]{0,12}|[A-Z]?[a-z]{1,12}")
_WORD_OR_NUMBER = re.compile(r"[A-Za-z_-]+|[\d.,]+")
_CHECKPOINTS = Path(__file__).parents[1] / "checkpoints"
_FAMILIES = [folder.name for folder in _CHECKPOINTS.iterdir()]
# To hide one of these, such as "sdpa" or "llama", would garble compat's own results.
_OWN_WORDS = {*ATTENTION_PATHS, *DTYPES, *_FAMILIES, "transformers"}
_SHORTEST_SECRET = 8  # a shorter value, such as "true", would match ordinary words
_SHORTEST_PASSWORD = 6  # for a value such as "pa55wd", which is neither a word nor a number


def secrets_in(environment: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """Return every spelling of every secret, each with a label that names its variable."""
    variables = [(name, value, False) for name, value in environment.items()]
    variables += [(name, value, name != ADDRESSES) for name, value in settings.items()]
    labels: dict[str, str] = {}
    for name, value, is_setting in sorted(variables):
        # pytest keeps the running test's id there, which would change the labels as tests run.
        if name != "PYTEST_CURRENT_TEST":
            for spelling, label in _labelled_spellings(name, value, is_setting):
                labels.setdefault(spelling, label)
    return labels


def secret_options(arguments: Sequence[str]) -> dict[str, str]:
    """Return the values of the options on a command line that are named like a secret."""
    options = {}
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        name, equals, value = argument.partition("=")
        if name.startswith("--") and _SECRET_NAME.search(name):
            options[name.lstrip("-")] = value if equals else following
    # What follows a flag may be the next option.
    return {name: value for name, value in options.items() if not value.startswith("--")}


@lru_cache(maxsize=2048)
def _labelled_spellings(name: str, value: str, is_setting: bool) -> list[tuple[str, str]]:
    """Return the spellings of one variable's secrets. The first is labelled with the bare name."""
    secrets = [secret for secret in _secret_parts(name, value, is_setting) if _can_hide(secret)]
    spellings = [spelling for secret in secrets for spelling in _spellings_of(secret)]
    return [
        (spelling, f"{name}.{number}" if number else name)
        for number, spelling in enumerate(spellings)
        if _can_hide(spelling)
    ]


def _secret_parts(name: str, value: str, is_setting: bool) -> Iterator[str]:
    """Yield the parts of one variable's value that must not be shown."""
    value = value.strip()
    is_private_setting = (
        is_setting and len(value) >= _SHORTEST_SECRET and not _PLAIN_SETTING.fullmatch(value)
    )
    if (is_private_setting or _SECRET_NAME.search(name)) and not _is_harmless(name, value):
        yield value
        if "\n" in value:  # a log is filtered line by line
            yield from (line.strip() for line in value.splitlines())
    for credential in shapes.credentials_in_addresses(value):
        yield credential
        yield unquote(credential)
    for user, password in shapes.logins_in_addresses(value):
        yield _base64(f"{unquote(user)}:{unquote(password)}")  # as HTTP's basic scheme sends it


def _is_harmless(name: str, value: str) -> bool:
    """Say whether a value is a path, or one of the words that compat's own output is made of."""
    # A key in base64 can begin with a slash, so the look of a path is not enough.
    is_named_as_path = _PATH_NAME.search(name) and _PATH.match(value) and "://" not in value
    if is_named_as_path or (Path(value).is_absolute() and os.path.exists(value)):
        return True
    return value in _OWN_WORDS


def _can_hide(secret: str) -> bool:
    """Say whether a secret is distinct enough that hiding it leaves ordinary text alone."""
    if len(secret) >= _SHORTEST_SECRET:
        return True
    return len(secret) >= _SHORTEST_PASSWORD and not _WORD_OR_NUMBER.fullmatch(secret)


def _spellings_of(secret: str) -> list[str]:
    """Return the secret as it is, and as addresses, Python, pytest and JSON would write it."""
    data = os.fsencode(secret)
    return [
        secret,
        quote(data, safe=""),
        quote_plus(data),
        repr(secret)[1:-1],
        repr(data)[2:-1],
        secret.encode("unicode_escape").decode(),
        json.dumps(secret)[1:-1],
        " ".join(secret.split()),
        _base64(secret),
        # After a user's name, base64 spells it in one of two further ways. The first characters
        # depend on that name, so they are left out.
        _base64(f":{secret}")[2:],
        _base64(f"::{secret}")[3:],
    ]


def _base64(text: str) -> str:
    return base64.b64encode(os.fsencode(text)).decode().rstrip("=")
