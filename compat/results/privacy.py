"""Takes private details out of text, since results and logs are often published.

There are two strengths. A log loses only secrets and addresses (`secret_remover`), because its
paths help in debugging. A results file also loses paths, and the names of the user and the host
(`scrubber`).
"""

import getpass
import os
import re
import socket
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+]{1,15}://[^\s'\"`)>]+", re.IGNORECASE)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSWORD|CREDENTIAL|API_?KEY|ACCESS_KEY", re.IGNORECASE)
_CREDENTIAL_IN_ADDRESS = re.compile(
    r"://(?:[^/\s:@]*:)?([^/\s]+)@"  # ://user:SECRET@host, or ://SECRET@host
    r"|[?&](?:token|key|sig\w*)=([^&\s]+)",  # ?token=SECRET
    re.IGNORECASE,
)
# A path up to its site-packages. The bound on its length keeps a search of long text fast.
_SITE_PACKAGES = re.compile(r"""(?<![^\s"'(])[^\s"'(]{0,300}[/\\](?:site|dist)-packages(?=[/\\])""")
_SHORTEST_SECRET = 8  # a shorter value, such as "true", would match ordinary words


def secret_remover(settings: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that removes addresses and secrets from text.

    The secrets are looked for in this process's environment variables, and in `settings`.
    """
    variables = [*os.environ.items(), *settings.items()]
    found = {secret for name, value in variables for secret in _secrets_in(name, value)}
    # The longest go first, since one secret may contain another.
    secrets = sorted(
        (secret for secret in found if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True
    )

    def remove(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "<secret>")
        return _ADDRESS.sub("<address>", text)

    return remove


def without_secrets(text: str) -> str:
    """Return the text without addresses, or any secret from the environment variables."""
    return secret_remover({})(text)


def _secrets_in(name: str, value: str) -> Iterator[str]:
    """Yield the parts of one variable's value that must not be shown."""
    for match in _CREDENTIAL_IN_ADDRESS.finditer(value):
        credential = match[1] or match[2]
        yield credential
        yield unquote(credential)
    if _SECRET_NAME.search(name):
        yield from value.splitlines()


def scrubber(folders: Mapping[str, str], settings: Mapping[str, str] = {}) -> Callable[[str], str]:
    """Return a function that removes secrets, addresses, paths and names from text.

    `folders` maps further paths to the labels that replace them.
    """
    remove_secrets = secret_remover(settings)
    replacements = [*_folder_replacements(folders), *_name_replacements()]

    def scrub(text: str) -> str:
        text = remove_secrets(text)
        if "-packages" in text:  # a quick test that saves most cells a slow search
            text = _SITE_PACKAGES.sub("<site-packages>", text)
        for pattern, label in replacements:
            text = re.sub(pattern, label, text)
        return text

    return scrub


def _folder_replacements(folders: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield a pattern and a label for each private folder, inner folders before outer ones."""
    labels = {tempfile.gettempdir(): "<tmp>", str(Path.home()): "~", str(Path.cwd()): "."}
    labels.update(folders)
    for folder in sorted(labels, key=len, reverse=True):
        is_root = not Path(folder).name  # it would match the start of every path
        if not is_root:
            # It must not match inside a longer name, or after a label that was just put in.
            yield rf"(?<![\w>.~]){re.escape(folder)}(?![\w-])", labels[folder]


def _name_replacements() -> Iterator[tuple[str, str]]:
    """Yield a pattern and a label for the user and the host, whose names may be common words."""
    with suppress(OSError, KeyError):  # a container's user may have no name
        # The user counts only at the end of a folder's name, as in /torchinductor_ada/.
        yield rf"(?<=[/\\_-]){re.escape(getpass.getuser())}(?=[/\\])", "<user>"
    # The host counts only as a whole word outside a path.
    yield rf"(?<![\w./\\-]){re.escape(socket.gethostname())}(?![\w/\\-])", "<host>"
