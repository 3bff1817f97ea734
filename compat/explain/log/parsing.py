"""A log as one line of text, with its stack frames and exceptions located."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from compat.explain.log.cleaning import lines_of

_LONGEST_MESSAGE = 1500
_MOST_FRAMES = 80
_FRAME = re.compile(
    r'File\s+"(?P<quoted>[^"\n]{1,400})",\s+line\s+\d+(?:,\s+in(?: (?P<named>[\w<>.]+))?)?'
    r"|(?<![^\s\[])(?P<bare>[^\s\"'\[(]{1,300}\.py)"
    r"(?::\s?\d+[,:]?|\]\(\S{0,300}\)|\"?, line \d+,)?\s+in\s+(?P<called>[\w<>.]+)"
    r"|File (?P<module>[^\s\"]{1,300}\.py):\d+"
    r"|(?P<cell>Cell In ?\[\d+\]|<ipython-input-[\w-]+>)"
)
_EXCEPTION = re.compile(
    r"(?<![\w\"'])(?:[A-Z]\w{0,60}?(?:Error|Exception)|Exception|OutOfResources|BackendCompilerFailed)"
    r"(?::(?!:)|[ \t]*$(?<!except ))",
    re.MULTILINE,
)
_LINK = re.compile("During handling of the above|was the direct cause of")
_PLAIN_FAILURE = re.compile(
    r"(Key|Attribute|Type|Index|Name|ZeroDivision|FileNotFound)Error|ImportError: cannot import"
)
_INSTALLED = re.compile(r"(?:site|dist)-packages>?/(?:[^/]+\.egg/)?(.+)\.py")
# A checkout, or a path whose start was cut off.
_CHECKOUT = re.compile(
    r"(?:^|/)((?:transformers|accelerate|peft|flash_attn|torch|vllm)/(?!src/|examples/|tests/).+)\.py"
)


@dataclass(frozen=True)
class Frame:
    path: str
    function: str
    code: str
    start: int

    @cached_property
    def module(self) -> str:
        """Empty for a file that is not part of an installed package."""
        found = _INSTALLED.search(self.path) or _CHECKOUT.search(self.path)
        name = found[1].replace("/", ".").removesuffix(".__init__") if found else ""
        return name if re.fullmatch(r"[\w.]+", name, re.ASCII) else ""

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_remote_code(self) -> bool:
        return "transformers_modules" in self.path


@dataclass(frozen=True)
class Raised:
    """`chain` numbers the groups of exceptions that caused one another."""

    start: int
    end: int
    chain: int


class Log:
    def __init__(self, text: str) -> None:
        self.lines = lines_of(text)
        self._text = re.sub(r"[^\S\n]+", " ", "\n".join(self.lines))
        self.flat = self._text.replace("\n", " ")  # of the same length, so offsets carry over
        found = list(_FRAME.finditer(self._text))
        starts = [each.start() for each in _EXCEPTION.finditer(self._text) if self._raises(each)]
        marks = sorted({*starts, *(each.start() for each in found), len(self._text)})

        def next_mark(offset: int) -> int:
            return marks[min(bisect_right(marks, offset), len(marks) - 1)]

        self.frames = [self._frame(each, next_mark(each.start())) for each in found]
        self.raised: list[Raised] = []
        for start in starts:
            last = self.raised[-1] if self.raised else Raised(0, 0, 0)
            is_linked = start - last.end < 3 or _LINK.search(self._text, last.start, start)
            end = min(next_mark(start), start + _LONGEST_MESSAGE)
            self.raised.append(Raised(start, end, last.chain + (not is_linked)))

    def _raises(self, match: re.Match[str]) -> bool:
        """Not `except ValueError:` in a line of source."""
        before = self._text[max(match.start() - 60, 0) : match.start()].rpartition("\n")[2]
        return not re.search(r"\b(?:except|raise|class)\b[\w., (]*$", before)

    def _frame(self, match: re.Match[str], end: int) -> Frame:
        path = match["quoted"] or match["bare"] or match["module"] or ""
        function = match["named"] or match["called"] or ""
        code = self._text[match.end() : min(end, match.end() + 1500)]
        return Frame(re.sub(r"\\+", "/", path), function, code, match.start())

    def raised_at(self, offset: int) -> Raised | None:
        return next((each for each in self.raised if each.start <= offset < each.end), None)

    def setting(self, offset: int) -> Literal["exception", "source", "other"]:
        """A traceback may show source lines, with messages that were never raised."""
        if self.raised_at(offset):
            return "exception"
        line = self._text[max(offset - 300, 0) : offset].rpartition("\n")[2]
        is_quoted = re.match(r"(?:\u2771|-*>)? ?\d+ |raise |assert |f?[\"']", line)
        return "source" if is_quoted and self.stack(offset) else "other"

    def stack(self, offset: int) -> list[Frame]:
        """The frames of the traceback that ends at `offset`, the innermost last."""
        before = [each for each in self.frames if each.start < offset][-_MOST_FRAMES:]
        ends = [each.start for each in self.raised if before and each.start < before[-1].start]
        return [each for each in before if each.start > max(ends, default=-1)]

    def ends_otherwise_than(self, earlier: Raised) -> bool:
        """Whether the last exception is a failure of its own, and no report of the earlier one."""
        last = self.raised[-1]
        between, message = self._text[earlier.start : last.start], self.message(last)
        return (
            "Traceback" in between
            and "direct cause" not in between
            and self.message(earlier)[:60] not in self._text[last.start : last.end]
            and bool(_PLAIN_FAILURE.match(message))
        )

    def message(self, raised: Raised) -> str:
        return self._text[raised.start : raised.end].strip().partition("\n")[0][:300]

    @cached_property
    def prose(self) -> str:
        """The text without the exceptions' first lines, which may name versions that are wanted."""
        parts, reached = [], 0
        for each in self.raised:
            parts.append(self._text[reached : each.start])
            end = self._text.find("\n", each.start, each.end)
            reached = each.end if end < 0 else end
        return "".join([*parts, self._text[reached:]])
