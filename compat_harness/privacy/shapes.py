"""Finds secrets by their look alone, such as a token that a test read from a file.

These are in no variable, so the privacy `Filter` cannot know them by their value.

Each pattern begins with fixed text, and can read only a bounded stretch before it fails. That
keeps a search linear in the length of the text.
"""

from __future__ import annotations

import re
from typing import Iterator

# Asks for a capital or a digit ahead. Names in code, such as `hf_hub_download`, have neither.
_RANDOM = r"(?=[a-z]{0,40}[A-Z\d])"
_REST = r"(?:\.\.\.[\w-]*)?"  # the far end of a token that pytest shortened
# The tokens of Hugging Face, GitHub, AWS and other services, each known by its prefix. A short one
# counts only before an ellipsis.
_TOKEN = re.compile(
    rf"hf_{_RANDOM}(?:[A-Za-z\d]{{20,}}|[A-Za-z\d]{{6,19}}(?=\.\.\.\w)){_REST}"
    rf"|gh[pousr]_(?:[A-Za-z\d]{{16,}}|[A-Za-z\d]{{4,15}}(?=\.\.\.\w)){_REST}"
    rf"|github_pat_(?:\w{{20,}}|\w{{0,19}}(?=\.\.\.\w)){_REST}"
    rf"|A[KS]IA(?:[A-Z\d]{{16,}}|[A-Z\d]{{4,15}}(?=\.\.\.\w)){_REST}"
    rf"|(?:glpat-|xox[abprs]-|pypi-AgE|AIza|sk-ant-|sk-proj-)[\w-]{{20,}}{_REST}"
    rf"|sk-{_RANDOM}[A-Za-z\d]{{32,}}{_REST}"
    r"|eyJ[\w-]{10,200}\.eyJ[\w.-]{20,}"  # a JSON web token
)
# "Bearer TOKEN" or "Authorization: Basic TOKEN", unless what follows is an ordinary word.
_AUTHORIZATION = re.compile(
    r"(?:[Bb]earer|[Aa]uthorization['\"]?[:=] ?b?['\"]?(?:[Bb]asic|[Tt]oken)) "
    r"(?=[a-z._-]{0,40}[A-Z\d])(?![A-Z][a-z]{1,20}\b(?![.-]\w))([\w.~+/-]{12,}=*)"
)
# ://user:PASSWORD@host, where the password may hold a slash or an at sign, but is not a port.
_LOGIN = re.compile(
    r"://([^\s/:'\"<>]{0,256}):(?!\d{1,5}/)([^\s'\"<>]{1,2048}?)@(?![^\s/@'\"]{0,256}@)"
)
# ://TOKEN@host. A short name there, such as "git", is a user's.
_LONE_TOKEN = re.compile(r"://([^\s/:@'\"<>]{8,2048})(:?)@")
# ?token=VALUE, and other parameters of an address that are named like a secret.
_QUERY = re.compile(
    r"[?&](?:[\w-]{0,20}(?:token|secret|password|signature|credential|api_?key)|key|sig)="
    r"([^\s&#'\"<>\])]{8,})",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[a-z]{1,14}(?:[_.-][a-z]{1,14})*")

# A private key in PEM form. These are public because a log is filtered line by line, and so its
# filter has to remember that it is inside a key.
KEY_START = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----")
KEY_END = "-----END "
KEY_LINE = re.compile(
    r"[A-Za-z\d+/]{32,}=*"
    # The last line is shorter. It is padded, or comes before the footer, or ends the text.
    rf"|(?<![A-Za-z\d+/]){_RANDOM}[A-Za-z\d+/]{{2,31}}"
    r"(?:==?(?![\w'\"])|(?=(?:\\n|\s)-----END)|$)"
)
LONGEST_KEY = 8000  # characters


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of everything that looks like a secret. They may overlap."""
    yield from (match.span() for match in _TOKEN.finditer(text))
    yield from (match.span(1) for match in _AUTHORIZATION.finditer(text))
    if "://" in text or "?" in text:
        yield from _credential_spans(text)
    if "PRIVATE KEY" in text:
        yield from _private_key_spans(text)


def credentials_in_addresses(text: str) -> list[str]:
    """Return the passwords and tokens of the addresses in the text."""
    return [text[start:end] for start, end in _credential_spans(text)]


def logins_in_addresses(text: str) -> list[tuple[str, str]]:
    """Return the user and the password of each address that has a login."""
    return [*_LOGIN.findall(text), *((token, "") for token, _ in _LONE_TOKEN.findall(text))]


def _credential_spans(text: str) -> Iterator[tuple[int, int]]:
    for login in _LOGIN.finditer(text):
        # GitHub also takes the token as the user, with a fixed word as the password.
        yield login.span(1 if login[2] == "x-oauth-basic" else 2)
    for pattern in (_LONE_TOKEN, _QUERY):
        for match in pattern.finditer(text):
            if not _WORDS.fullmatch(match[1]):  # as in ?key=input_ids
                yield match.span(1)


def _private_key_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the lines of each private key. The block may have lost its end."""
    searched_to = 0
    for header in KEY_START.finditer(text):
        limit = header.end() + LONGEST_KEY
        footer = text.find(KEY_END, header.end(), limit)
        end = limit if footer < 0 else footer + len(KEY_END)
        lines = KEY_LINE.finditer(text, max(header.end(), searched_to), end)
        yield from (line.span() for line in lines)
        searched_to = end
