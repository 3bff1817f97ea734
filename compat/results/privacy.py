"""Takes paths, names, addresses and tokens out of text that will be published."""

import getpass
import os
import re
import socket
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+]{1,15}://[^\s'\"`)>]+", re.IGNORECASE)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSWORD|CREDENTIAL|API_?KEY|ACCESS_KEY", re.IGNORECASE)
_CREDENTIALS = re.compile(r"://(?:[^/\s:@]*:)?([^/\s]+)@|[?&](?:token|key|sig\w*)=([^&\s]+)", re.I)
_SITE = re.compile(r"""(?<![^\s"'(])[^\s"'(]{0,300}[/\\](?:site|dist)-packages(?=[/\\])""")


def secret_remover(settings: Mapping[str, str]) -> Callable[[str], str]:
    """Of addresses, and of secrets in the variables and in `settings`. Logs get this much."""
    secrets = set()
    for name, value in (*os.environ.items(), *settings.items()):
        credentials = [part for each in _CREDENTIALS.findall(value) for part in each]
        secrets |= {*credentials, *map(unquote, credentials)}
        secrets.update(value.splitlines() if _SECRET_NAME.search(name) else ())
    long_enough = sorted((each for each in secrets if len(each) >= 8), key=len, reverse=True)

    def remove(text: str) -> str:
        for each in long_enough:
            text = text.replace(each, "<secret>")
        return _ADDRESS.sub("<address>", text)

    return remove


def without_secrets(text: str) -> str:
    return secret_remover({})(text)


def scrubber(folders: Mapping[str, str], settings: Mapping[str, str] = {}) -> Callable[[str], str]:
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

    remove_secrets = secret_remover(settings)

    def scrub(text: str) -> str:
        text = remove_secrets(text)
        text = _SITE.sub("<site-packages>", text) if "-packages" in text else text
        for pattern, label in rules:
            text = re.sub(pattern, label, text)
        return text

    return scrub
