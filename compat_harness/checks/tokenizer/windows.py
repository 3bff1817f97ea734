"""Checks the windows into which a long text is cut. They are held against its own uncut ids."""

from __future__ import annotations

from typing import Any

from compat_harness.cells import Outcome
from compat_harness.checks.tokenizer import texts
from compat_harness.checks.tokenizer.files import TokenizerFiles, require_fast
from compat_harness.checks.tokenizer.tally import Tally

_WIDTH = 16  # tokens of the text in one window
_STRIDE = 4  # tokens that a window shares with the one before


def overflow(files: TokenizerFiles) -> Outcome:
    """Check that overflow windows cover a text, both alone and after a question."""
    tokenizer = files.load()
    require_fast(tokenizer)  # a slow one returns the rest of the text, and no windows
    tokenizer.truncation_side = "right"

    tally = Tally()
    calls = {
        "a long text": ([texts.LONG], "longest_first"),
        "a question's context": ([texts.QUESTION, texts.LONG], "only_second"),
    }
    for name, (parts, truncation) in calls.items():
        whole = tokenizer(*parts)
        before, uncut, after = _around_part(whole, len(parts) - 1)
        actual = tokenizer(
            *parts,
            truncation=truncation,
            max_length=len(before) + _WIDTH + len(after),
            stride=_STRIDE,
            return_overflowing_tokens=True,
        )["input_ids"]
        starts = range(0, len(uncut) - _STRIDE, _WIDTH - _STRIDE)
        expected = [before + uncut[start : start + _WIDTH] + after for start in starts]
        tally.compare(f"the number of windows over {name}", len(actual), len(expected))
        tally.compare(f"the windows over {name}", actual, expected)
    return tally.outcome("the windows cover the text")


def _around_part(encoded: Any, part: int) -> tuple[list[int], list[int], list[int]]:
    """Return the ids before one text of a pair, those of that text, and those after it."""
    ids, sources = encoded["input_ids"], encoded.sequence_ids()
    start = sources.index(part)
    end = start + sources.count(part)
    return ids[:start], ids[start:end], ids[end:]
