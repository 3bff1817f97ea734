"""Writes what commands have to say: the answer to stdout, and everything else to stderr.

So a command's answer can be piped while its progress stays on the screen. A `style` is the name
of one of rich's, such as "bold" or "red".
"""

import json
from typing import TYPE_CHECKING, Any

from rich.console import Console

from compat.report.text.wording import plain
from compat_harness.privacy import Filter

if TYPE_CHECKING:
    from compat.report.text.outline import Outline

_JSON_SCHEMA = 1
_WIDEST_PROSE = 100  # longer lines are hard to read, however wide the terminal

# What is printed often quotes the user's own text, which rich must not interpret.
stdout = Console(highlight=False, markup=False, emoji=False)
stderr = Console(highlight=False, markup=False, emoji=False, stderr=True)


def answer(text: str = "", style: str = "") -> None:
    """Print a line of the answer. The terminal wraps it, so it can be copied in one piece."""
    stdout.print(plain(Filter().without_secrets(text), style), soft_wrap=True)


def say(text: str, style: str = "") -> None:
    """Print progress, a warning or an error."""
    stderr.print(plain(Filter().without_secrets(text), style), soft_wrap=True)


def answer_outline(outline: "Outline", *, whole: bool = False) -> None:
    """Print an answer that has headings and entries. With `whole`, no section is cut short."""
    from compat.report.text.outline import as_text

    for text, style in as_text(outline, min(stdout.width, _WIDEST_PROSE), whole=whole):
        answer(text, style)


def answer_json(document: dict[str, Any], indent: int | None = 2) -> None:
    """Print the answer as JSON. An `indent` of None puts it on one line."""
    print(as_json(document, indent))


def as_json(document: dict[str, Any], indent: int | None = 2) -> str:
    """Return a document as JSON, led by the schema number that all of compat's JSON has."""
    return json.dumps({"schema": _JSON_SCHEMA, **document}, indent=indent)
