"""Text from users and tests, made safe for a terminal."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.text import Text


def printable(text: str) -> str:
    """With no control characters, so that it cannot drive the terminal."""
    return re.sub(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "", text)


def plain(text: str, style: str = "") -> "Text":
    """For rich, which would read a bare string as markup."""
    from rich.text import Text

    return Text(printable(text), style)
