"""Where commands write: answers to stdout, and everything else to stderr."""

import json
from typing import TYPE_CHECKING, Any

from rich.console import Console

from compat.report.text.wording import plain

if TYPE_CHECKING:
    from compat.report.text.outline import Outline

stdout = Console(highlight=False, markup=False, emoji=False)
stderr = Console(highlight=False, markup=False, emoji=False, stderr=True)


def answer(text: str = "", style: str = "") -> None:
    stdout.print(plain(text, style), soft_wrap=True)


def say(text: str, style: str = "") -> None:
    stderr.print(plain(text, style), soft_wrap=True)


def answer_json(document: dict[str, Any], indent: int | None = 2) -> None:
    print(as_json(document, indent))


def as_json(document: dict[str, Any], indent: int | None = 2) -> str:
    return json.dumps({"schema": 1, **document}, indent=indent)


def answer_outline(document: "Outline", *, whole: bool = False) -> None:
    from compat.report.text.outline import as_text

    for line, style in as_text(document, min(stdout.width, 100), whole=whole):
        answer(line, style)
