"""Text from users and tests, made safe for a terminal."""

import re

from rich.text import Text


def plain(text: str, style: str = "") -> Text:
    """Text with no control characters, so that it cannot drive the terminal."""
    return Text(re.sub(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text), style)
