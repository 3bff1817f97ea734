"""Takes paths, names, addresses and tokens out of text that will be published."""

import getpass
import os
import re
import socket
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+]{1,15}://[^\s'\"`)>]+", re.IGNORECASE)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSWORD|CREDENTIAL|API_?KEY|ACCESS_KEY", re.IGNORECASE)
_SITE = re.compile(r"""(?<![^\s"'(])[^\s"'(]{0,300}[/\\](?:site|dist)-packages(?=[/\\])""")


def without_secrets(text: str) -> str:
    """Addresses, and the values of variables named like secrets. Logs get this much."""
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_NAME.search(name):
            text = text.replace(value, "<secret>")
    return _ADDRESS.sub("<address>", text)


def scrubber(folders: Mapping[str, str]) -> Callable[[str], str]:
    """`folders` maps further paths to the labels that replace them."""
    labels = {tempfile.gettempdir(): "<tmp>", str(Path.home()): "~", str(Path.cwd()): "."}
    labels.update(folders)
    rules = [
        (rf"(?<![\w>.~]){re.escape(folder)}(?![\w-])", labels[folder])
        for folder in sorted(labels, key=len, reverse=True)
        if Path(folder).name
    ]
    with suppress(OSError, KeyError):  # a container's user may have no name
        rules.append((rf"(?<=[/\\_-]){re.escape(getpass.getuser())}(?=[/\\])", "<user>"))
    rules.append((rf"(?<![\w./\\-]){re.escape(socket.gethostname())}(?![\w/\\-])", "<host>"))

    def scrub(text: str) -> str:
        text = _SITE.sub("<site-packages>", without_secrets(text))
        for pattern, label in rules:
            text = re.sub(pattern, label, text)
        return text

    return scrub
