"""Finds known secrets in text, whole or in pieces, so that the privacy `Filter` can hide them.

pytest shortens a long value to its two ends, wraps it, and compares it line by line. So the text
is searched with a sliding window, for any eight characters in a row of a secret. Fewer count only
at a secret's two ends, where the text was cut.

A password may contain an ordinary word, which must stay readable elsewhere. So a piece that is only
words counts only if it is long, or stands beside an ellipsis.
"""

from __future__ import annotations

import re
from typing import Collection, Iterator

_WINDOW = 8
_SHORTEST_END = 3  # of a secret, beside an ellipsis
_LONGEST_INNOCENT_PIECE = 23  # a longer piece is hidden even if it is only words
_FEWEST_RANDOM_CHARACTERS = 4  # in a window that cannot be ordinary text
_ELLIPSES = ("...", "…")
_ELLIPSIS = re.compile("|".join(map(re.escape, _ELLIPSES)))
_SHORT_LAST_WORD = re.compile(r"(?<!\S)\S{4,7}$", re.MULTILINE)
# The parts of a secret that could also be in ordinary text. `[^\W_]` is a letter or a digit.
_ORDINARY = re.compile(
    r"(?<![^\W_])[A-Z]?[a-z]{2,14}\d{0,2}(?![^\W_])"  # a word on its own
    r"|(?<![a-z])[A-Z]?[a-z]{5,14}(?![a-z])"  # or among other characters
    r"|(?<![^\W_])\d{1,5}(?![^\W_])"  # a short number, such as a port
    r"|-----[A-Z ]+-----|[\W_]"
)


class PieceFinder:
    """Finds where text shows some of these secrets."""

    def __init__(self, secrets: Collection[str]) -> None:
        self._secrets = secrets
        self._short = [secret for secret in secrets if len(secret) < _WINDOW]
        self._windows: set[str] = set()
        self._random_windows: set[str] = set()
        for secret in secrets:
            self._add_windows(secret)
        lengths = range(_SHORTEST_END, _WINDOW)
        self._heads = {secret[:length] for secret in secrets for length in lengths}
        self._tails = {secret[-length:] for secret in secrets for length in lengths}
        # Only a stretch made of the secrets' own characters is worth the slow search.
        alphabet = re.escape("".join(sorted(set("".join(secrets)))))
        self._stretch = re.compile(f"[{alphabet}]{{{_WINDOW},}}") if secrets else None

    def _add_windows(self, secret: str) -> None:
        """Note a secret's windows, and which of them are too random to be ordinary text."""
        random_part = _ORDINARY.sub(lambda match: " " * len(match[0]), secret)
        for start in range(len(secret) - _WINDOW + 1):
            window = secret[start : start + _WINDOW]
            self._windows.add(window)
            random_count = _WINDOW - random_part.count(" ", start, start + _WINDOW)
            # A run of zeros also turns up in numbers and memory addresses.
            if random_count >= _FEWEST_RANDOM_CHARACTERS and window.strip("0"):
                self._random_windows.add(window)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each piece. They may overlap."""
        for start, end in self._pieces(text):
            if self._gives_something_away(text, start, end):
                yield self._whole_secret_within(text, start, end)
        for secret in self._short:  # these have no window, and count only as whole words
            for match in re.finditer(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", text):
                yield match.span()
        for ellipsis in _ELLIPSIS.finditer(text):
            yield from self._short_ends(text, *ellipsis.span())
        for word in _SHORT_LAST_WORD.finditer(text):  # what wrapping left for the last line
            if word[0] in self._tails and _ORDINARY.sub("", word[0]):
                yield word.span()

    def _pieces(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield each longest stretch of text in which every window is a secret's."""
        for stretch in self._stretch.finditer(text) if self._stretch else ():
            positions = range(stretch.start(), stretch.end() - _WINDOW + 1)
            hits = [at for at in positions if text[at : at + _WINDOW] in self._windows]
            first = 0
            for index, position in enumerate(hits):
                if index + 1 == len(hits) or hits[index + 1] > position + 1:
                    yield hits[first], position + _WINDOW
                    first = index + 1

    def _gives_something_away(self, text: str, start: int, end: int) -> bool:
        """Say whether a piece is more than a word that a secret happens to contain."""
        piece = text[start:end]
        if len(piece) > _LONGEST_INNOCENT_PIECE or any(secret in piece for secret in self._secrets):
            return True
        is_cut_after = text.startswith(_ELLIPSES, end) and piece[: _WINDOW - 1] in self._heads
        is_cut_before = text.endswith(_ELLIPSES, 0, start) and piece[1 - _WINDOW :] in self._tails
        windows = (text[at : at + _WINDOW] for at in range(start, end - _WINDOW + 1))
        return is_cut_after or is_cut_before or not self._random_windows.isdisjoint(windows)

    def _whole_secret_within(self, text: str, start: int, end: int) -> tuple[int, int]:
        """Trim a piece to the whole secret in it, if only a character at either end is extra.

        That character matched by chance, from another spelling of the secret. The chance differs
        when the token is renewed, and a test's published name would change with it.
        """
        for left, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
            if text[start + left : end - right] in self._secrets:
                return start + left, end - right
        return start, end

    def _short_ends(self, text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield a secret's ends that are shorter than a window, around the ellipsis given."""
        for length in range(_SHORTEST_END, _WINDOW):
            before, after = start - length, end + length
            # Each must be a whole word, since any word may end as some secret begins.
            starts_word = before >= 0 and not text[before - 1 : before].isalnum()
            if starts_word and text[before:start] in self._heads:
                yield before, start
            ends_word = after <= len(text) and not text[after : after + 1].isalnum()
            if ends_word and text[end:after] in self._tails:
                yield end, after
