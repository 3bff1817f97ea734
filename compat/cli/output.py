"""Where commands write: answers to stdout, and everything else to stderr."""

import json
from typing import Any

from rich.console import Console

from compat.report.text import plain

stdout = Console(highlight=False, markup=False, emoji=False)
stderr = Console(highlight=False, markup=False, emoji=False, stderr=True)


def answer(text: str = "", style: str = "") -> None:
    stdout.print(plain(text, style), soft_wrap=True)


def say(text: str, style: str = "") -> None:
    stderr.print(plain(text, style), soft_wrap=True)


def answer_json(document: dict[str, Any]) -> None:
    print(json.dumps({"schema": 1, **document}, indent=2))
