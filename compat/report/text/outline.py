"""A short report as headings and entries, and that outline as terminal text or Markdown."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from compat.report.text.wording import printable

_MOST_ENTRIES = 30  # of one section; a GitHub job summary may hold 1 MB


@dataclass(frozen=True)
class Entry:
    """`names` and `command` are never wrapped, so that they can be pasted."""

    title: str
    names: Sequence[str] = ()
    lines: Sequence[str] = ()
    command: str = ""


@dataclass(frozen=True)
class Section:
    heading: str
    entries: Sequence[Entry]

    @property
    def shown(self) -> list[Entry]:
        extra = len(self.entries) - _MOST_ENTRIES
        return [*self.entries[:_MOST_ENTRIES], *[Entry(f"and {extra} more")] * (extra > 0)]


@dataclass(frozen=True)
class Outline:
    headline: str
    notes: Sequence[str] = ()
    sections: Sequence[Section] = ()


def as_text(outline: Outline, width: int, *, whole: bool = False) -> Iterator[tuple[str, str]]:
    """Each line, with its style."""

    def wrapped(text: str, indent: str = "") -> str:
        return textwrap.fill(
            text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False,
            break_long_words=False,
        )  # fmt: skip

    yield wrapped(outline.headline), "bold"
    yield from ((wrapped(note), "") for note in outline.notes)
    for section in (each for each in outline.sections if each.entries):
        yield f"\n{section.heading}", "bold"
        for entry in section.entries if whole else section.shown:
            if entry.title:
                yield wrapped(entry.title, "  "), ""
            yield from ((f"    {name}", "") for name in entry.names)
            yield from ((wrapped(line, "    "), "") for line in entry.lines)
            if entry.command:
                yield (
                    (f"    $ {entry.command}", "dim")
                    if entry.title
                    else (f"  $ {entry.command}", "")
                )


def as_markdown(outline: Outline) -> str:
    blocks = [f"## {escaped(outline.headline)}", *map(escaped, outline.notes)]
    for section in (each for each in outline.sections if each.entries):
        items = []
        for entry in section.shown:
            codes = filter(None, [*entry.names, *entry.lines, entry.command])
            items += [f"- {escaped(entry.title)}", *(f"  - {code(each)}" for each in codes)]
        blocks += [f"### {escaped(section.heading)}", "\n".join(items)]
    return "\n\n".join(blocks) + "\n"


def escaped(text: str) -> str:
    """As Markdown text. Entities keep GitHub from making mentions and links of it too."""
    line = " ".join(printable(text).split())
    return re.sub(r"[\\`*_\[\]<>&|#@~!$]|(?<=\w):(?=//)", lambda m: f"&#{ord(m[0])};", line)


def code(text: str) -> str:
    line = " ".join(printable(text).split())
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"
