"""Takes secrets and the home folder out of text, before compat writes it or publishes it.

Results and logs quote errors and test names, which can hold a token. All such text passes through
`Filter`. `variables` decides which values are secret, `pieces` finds them even when they are cut
short, and `shapes` finds tokens by their look alone.

The filter is in `compat_harness`, which runs inside the environment under test, so that text is
clean before that process writes it to any file, or cuts it to length.
"""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

from compat_harness.privacy import shapes, variables
from compat_harness.privacy.pieces import PieceFinder

SECRET = "<secret>"
_HASH_ROUNDS = 10_000  # slow enough to hinder guessing a password from its label

# What `remember` was told, and the environment at that time. Errors are caught in many places,
# and every one of them needs the same filter.
_settings: dict[str, str] = {}
_first_environment: dict[str, str] = {}


class Filter:
    """Takes the secrets and the home folder out of text, in time linear in its length.

    The secrets come from the environment as it is now, and from `settings`: the variables
    (`[project] env`) and the addresses that the user's compat.toml gives.
    """

    def __init__(
        self, settings: Mapping[str, str] = {}, environment: Mapping[str, str] = os.environ
    ) -> None:
        self.home = _first_environment.get("HOME", "").rstrip("/") or os.path.expanduser("~")
        # Each spelling of each secret, with the name of the variable that it came from.
        self._labels = {
            **variables.secrets_in(environment, settings),
            **variables.secrets_in(_first_environment, _settings),
        }
        self._pieces = _piece_finder(frozenset(self._labels))

    def text(self, text: str) -> str:
        """Return the text without secrets, and with `~` for the home folder."""
        return replace_folders(self.without_secrets(text), {self.home: "~"})

    def without_secrets(self, text: str) -> str:
        """Return the text without secrets. Its paths stay, so a command in it still works."""
        return self._replace_secrets(text, lambda secret: SECRET)

    def test_id(self, node_id: str, project: str | None = None) -> str:
        """Return the name under which a test is published. Different ids get different names.

        So a secret in its parameters becomes a label of its own, such as `<HF_TOKEN>`.
        Given the project's folder, that and the home folder are replaced too.
        """
        file, separator, test = node_id.partition("::")
        if not test:
            return node_id
        test = self._replace_secrets(test, self._label_in_id)
        if project:
            # Not `~` and `.`, since another parameter of the same test may be spelled that way.
            folders = {self.home: "<home>", project: "<project>"}
            # pytest joins parameters with hyphens, so here a hyphen can end a folder's name.
            test = replace_folders(test, folders, name_goes_on=r"\w")
        return file + separator + test

    def readings(self, text: str, project: str = "") -> Iterator[str]:
        """Yield a filtered text or id, and then what it may have been before it was filtered.

        A user's `[[known]]` pattern was written for the original, so it is tried on each of these.
        They can hold secrets, and must never be written.
        """
        yield text
        restored = text.replace("~/", self.home + "/")
        if "<" in text:
            originals = {label: secret for secret, label in self._labels.items()}
            for label, original in {**originals, "home": self.home, "project": project}.items():
                restored = restored.replace(f"<{label}>", original)
        if SECRET in restored:
            yield from (restored.replace(SECRET, secret) for secret in self._labels)
        elif restored != text:
            yield restored

    def _label_in_id(self, secret: str) -> str:
        # A variable's name stays when its token is renewed, so two runs can still be compared.
        return f"<{self._labels.get(secret) or _hashed_label(secret)}>"

    def _replace_secrets(self, text: str, label_for: Callable[[str], str]) -> str:
        """Replace each secret with its label. Secrets that overlap are replaced as one."""
        spans: list[list[int]] = []
        for start, end in sorted([*self._pieces.spans(text), *shapes.spans(text)]):
            if spans and start < spans[-1][1]:
                spans[-1][1] = max(spans[-1][1], end)
            else:
                spans.append([start, end])
        parts = []
        position = 0
        for start, end in spans:
            parts += [text[position:start], label_for(text[start:end])]
            position = end
        return "".join(parts) + text[position:]


def remember(settings: Mapping[str, str]) -> None:
    """Have every later filter of this process hide these settings, and the present variables.

    A test may delete or replace a variable, and still show the value that it had.
    """
    _first_environment.update(os.environ)
    _settings.update(settings)


def filtered(value: Any, hide: Callable[[str], str]) -> Any:
    """Return a copy of a document or a dataclass, with every string in it passed to `hide`."""
    if type(value) is str:  # and not an enum's member, which is one of our own words
        return hide(value)
    if isinstance(value, dict):
        return {key: filtered(item, hide) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(filtered(item, hide) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {part.name: filtered(getattr(value, part.name), hide) for part in fields(value)}
        return replace(value, **parts)
    return value


def replace_folders(text: str, labels: Mapping[str, str], name_goes_on: str = r"[\w-]") -> str:
    """Replace each folder with its label, inner folders before outer ones.

    `name_goes_on` matches a next character which shows that this is another, longer name.
    """
    for folder in sorted(labels, key=len, reverse=True):
        is_root = not Path(folder).name  # it would match the start of every path
        # A repr doubles the backslashes of a Windows path, and an id escapes other letters too.
        for spelling in dict.fromkeys([folder, folder.encode("unicode_escape").decode()]):
            if not is_root and spelling in text:
                # It must not match inside a longer name, or after a label that was just put in.
                # It may follow an escaped line end, a compiler's -I or -L, or a colour code.
                start = r"(?:(?<![\w>.~])|(?<=\\[nt])|(?<=-[IL])|(?<=\dm))"
                pattern = f"{start}{re.escape(spelling)}(?!{name_goes_on})"
                text = re.sub(pattern, labels[folder], text)
    return text


@lru_cache(maxsize=8)
def _piece_finder(secrets: frozenset[str]) -> PieceFinder:
    return PieceFinder(secrets)


@lru_cache(maxsize=1024)
def _hashed_label(secret: str) -> str:
    digest = hashlib.pbkdf2_hmac("sha256", ascii(secret).encode(), b"compat", _HASH_ROUNDS)
    return f"secret-{digest.hex()[:8]}"
