"""Text from users and tests, made safe for a terminal."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.text import Text


def printable(text: str) -> str:
    """With no control characters, so that it cannot drive the terminal."""
    return re.sub(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "", text)


def plain(text: str, style: str = "") -> "Text":
    """For rich, which would read a bare string as markup."""
    from rich.text import Text

    # A GitHub runner reads these as workflow commands, wherever in a log they come from.
    return Text(re.sub(r"(?m)(^\s*:)(?=:)|(##)(?=\[)", r"\1\2 ", printable(text)), style)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def listed(items: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    extra = len(items) - most
    return separator.join(items[:most]) + f" and {extra} more" * (extra > 0)
