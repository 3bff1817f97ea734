"""Takes what terminals, launchers and loggers add off a log."""

import re
from collections.abc import Iterator

_WHOLE = 400_000  # characters; of a longer log, only the parts around errors are read
_AROUND = 12_000
_LONGEST_LINE = 40_000
_MARKS = ("Traceback (most", "Error:", "Exception:", "error:", "Warning:")
_COLOUR = re.compile(
    r"(?:\x1b|\\x1b|\\u001b|\\033|\u241b|\ufffd|\^\[|\u2190)\[[\d;?]{0,30}[A-Za-z]|\[[\d;]{1,30}m"
)
_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019\xa0\uff0c", "\"\"'' ,", "\0\ufeff\u200b")
_RANK = re.compile(r"\[(?:rank|default) ?\d+\]:|\([\w.:]{1,60} pid=\d+[^)]{0,60}\)")
_PREFIX = re.compile(
    r"(?:[ \t]{0,80}(?:"
    rf"{_RANK.pattern}"
    r"|\[?(?:\d{4}[-/])?\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d[\d.,:+Z-]{0,20}\]?"
    r"|\[?(?:DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|stderr|stdout)\b\]?:?"
    r"|\[[\w.]{1,60}\.py:\d+\]"
    r"|[a-z][\w.-]{0,60} {1,30}\|(?= )"  # docker compose
    r"|#\d+ \d+\.\d+|\d{1,4}:(?= )|[#>|+]{1,3}(?![->])|E(?= {2})"
    r")){0,8}"
)
_POWERSHELL = re.compile(
    r"\s*(?:At line:\d+ char|At .+\.ps1:\d+|\+ (?:CategoryInfo|FullyQualified|~))"
)


def lines_of(text: str) -> list[str]:
    """Lines of several processes, which arrive interleaved, are brought together."""
    text = _COLOUR.sub("", _excerpt(text)).translate(_QUOTES)
    if text.count("\\n") > text.count("\n"):  # a traceback inside a JSON record
        text = text.replace("\\n", "\n").replace('\\"', '"').replace("\\'", "'")
    by_process: dict[str, list[str]] = {}
    for whole in _unboxed(text.splitlines()):
        line = whole[-_LONGEST_LINE:]
        prefix = _PREFIX.match(line)
        end = prefix.end() if prefix else 0
        rank = _RANK.search(line, 0, end)
        if not _POWERSHELL.match(line):
            by_process.setdefault(rank[0] if rank else "", []).append(line[end:].strip())
    return [line for lines in by_process.values() for line in (*lines, "")]


def _excerpt(text: str) -> str:
    if len(text) <= _WHOLE:
        return text
    spans = [(0, 4 * _AROUND), (len(text) - 4 * _AROUND, len(text))]
    for mark in _MARKS:
        first, last = text.find(mark), text.rfind(mark)
        places = (first, text.rfind(mark, 0, max(last - _AROUND, 0)), last) if first >= 0 else ()
        spans += [(max(each - _AROUND, 0), each + _AROUND) for each in places if each >= 0]
    parts, reached = [], 0
    for start, end in sorted(spans):
        parts.append("\n" * (start > reached) + text[max(start, reached) : end])
        reached = max(reached, end)
    return "".join(parts)


def _unboxed(lines: list[str]) -> Iterator[str]:
    """rich cuts a long path at the edge of its box."""
    held = ""
    for line in lines:
        if "\u2502" not in line:
            yield held + re.sub("[\u2500-\u257f]+", " ", line)
            held = ""
            continue
        inner = line.partition("\u2502")[2].rstrip().removesuffix("\u2502")
        is_path = held or re.match(r" ?(?:[/~]|[A-Za-z]:\\)", inner)
        is_cut = is_path and not inner.endswith("  ") and not re.search(r" in\b", held + inner)
        text = held + inner.replace("\u2502", " ").strip()
        held = text if is_cut and len(text) < 400 else ""
        if not held:
            yield text
