"""Removes the colour codes, timestamps, prefixes and boxes that hide what Python printed."""

import re
from collections.abc import Iterator

# These sizes are in characters. They bound the time that the patterns take on a huge log.
_LONGEST_LOG_READ_WHOLE = 400_000
_KEPT_AROUND_ERROR = 12_000
_KEPT_AT_EITHER_END = 48_000
_LONGEST_LINE = 40_000
_LONGEST_PATH = 400

_ERROR_MARKS = ("Traceback (most", "Error:", "Exception:", "error:", "Warning:")

# Copying turns a colour code's escape character into one of several stand-ins, or drops it.
_COLOUR_CODE = re.compile(
    r"(?:\x1b|\\x1b|\\u001b|\\033|\u241b|\ufffd|\^\[|\u2190)\[[\d;?]{0,30}[A-Za-z]|\[[\d;]{1,30}m"
)
# Curly quotes, no-break spaces and wide commas become ASCII, and invisible characters go.
_PLAIN_PUNCTUATION = str.maketrans(
    "\u201c\u201d\u2018\u2019\xa0\uff0c", "\"\"'' ,", "\0\ufeff\u200b"
)

# "[rank0]:" from torchrun, or "(Worker pid=12)" from Ray and vLLM.
_PROCESS_TAG = re.compile(r"\[(?:rank|default) ?\d+\]:|\([\w.:]{1,60} pid=\d+[^)]{0,60}\)")
_LINE_PREFIXES = re.compile(
    r"(?:[ \t]{0,80}(?:"
    rf"{_PROCESS_TAG.pattern}"
    r"|\[?(?:\d{4}[-/])?\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d[\d.,:+Z-]{0,20}\]?"  # a timestamp
    r"|\[?(?:DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|stderr|stdout)\b\]?:?"  # a level or a stream
    r"|\[[\w.]{1,60}\.py:\d+\]"  # the place that logged
    r"|[a-z][\w.-]{0,60} {1,30}\|(?= )"  # a docker compose service
    r"|#\d+ \d+\.\d+"  # a docker build step
    r"|\d{1,4}:(?= )"  # a Slurm task
    r"|[#>|+]{1,3}(?![->])"  # quoting in Markdown, or an exception group's margin
    r"|E(?= {2})"  # pytest's margin
    r")){0,8}"
)
# PowerShell adds these lines when it redirects a program's error stream.
_POWERSHELL_NOISE = re.compile(
    r"\s*(?:At line:\d+ char|At .+\.ps1:\d+|\+ (?:CategoryInfo|FullyQualified|~))"
)

_BOX_SIDE = "\u2502"
_BOX_DRAWING = re.compile("[\u2500-\u257f]+")
_PATH_START = re.compile(r" ?(?:[/~]|[A-Za-z]:\\)")
_PATH_END = re.compile(r" in\b")  # rich writes a frame as "path:line in function"


def clean_lines(text: str) -> list[str]:
    """Return the log's lines without decoration, and with each process's lines together.

    Several processes that share a terminal interleave their tracebacks. A blank line follows the
    lines of each process.
    """
    text = _COLOUR_CODE.sub("", _excerpt(text)).translate(_PLAIN_PUNCTUATION)
    lines_by_process: dict[str, list[str]] = {}
    for whole_line in _without_boxes(_unescape_json(text).splitlines()):
        line = whole_line[-_LONGEST_LINE:]
        if not _POWERSHELL_NOISE.match(line):
            process, content = _split_prefixes(line)
            lines_by_process.setdefault(process, []).append(content)

    cleaned = []
    for lines in lines_by_process.values():
        cleaned += [*lines, ""]
    return cleaned


def _split_prefixes(line: str) -> tuple[str, str]:
    """Return the tag of the process that wrote a line, or "", and the line without prefixes."""
    prefixes = _LINE_PREFIXES.match(line)
    content_start = prefixes.end() if prefixes else 0
    tag = _PROCESS_TAG.search(line, 0, content_start)
    return (tag[0] if tag else ""), line[content_start:].strip()


def _unescape_json(text: str) -> str:
    """Restore a traceback that was logged inside a JSON record, where line breaks are escaped."""
    if text.count("\\n") <= text.count("\n"):
        return text
    return text.replace("\\n", "\n").replace('\\"', '"').replace("\\'", "'")


def _excerpt(text: str) -> str:
    """Cut a long log down to its start, its end, and the text around its first and last errors."""
    if len(text) <= _LONGEST_LOG_READ_WHOLE:
        return text
    spans = [(0, _KEPT_AT_EITHER_END), (len(text) - _KEPT_AT_EITHER_END, len(text))]
    for offset in _error_offsets(text):
        spans.append((max(offset - _KEPT_AROUND_ERROR, 0), offset + _KEPT_AROUND_ERROR))

    parts = []
    copied_up_to = 0
    for start, end in sorted(spans):
        if start > copied_up_to:
            parts.append("\n")  # so that the two sides of a cut do not form one line
        parts.append(text[max(start, copied_up_to) : end])
        copied_up_to = max(copied_up_to, end)
    return "".join(parts)


def _error_offsets(text: str) -> Iterator[int]:
    """Yield where each mark of an error occurs first, last, and last before that excerpt."""
    for mark in _ERROR_MARKS:
        first = text.find(mark)
        if first < 0:
            continue
        last = text.rfind(mark)
        yield from (first, last)
        # The last error is often only a launcher's report of the one before it.
        before_last = text.rfind(mark, 0, max(last - _KEPT_AROUND_ERROR, 0))
        if before_last >= 0:
            yield before_last


def _without_boxes(lines: list[str]) -> Iterator[str]:
    """Remove the box that rich draws round a traceback, and rejoin the paths that it cut."""
    cut_path = ""
    for line in lines:
        if _BOX_SIDE not in line:
            yield cut_path + _BOX_DRAWING.sub(" ", line)
            cut_path = ""
            continue
        row = line.partition(_BOX_SIDE)[2].rstrip().removesuffix(_BOX_SIDE)
        text = cut_path + row.replace(_BOX_SIDE, " ").strip()
        if _path_goes_on(cut_path, row) and len(text) < _LONGEST_PATH:
            cut_path = text
        else:
            cut_path = ""
            yield text


def _path_goes_on(cut_path: str, row: str) -> bool:
    """Say whether a row of a box holds part of a path that continues in the next row."""
    is_path = bool(cut_path or _PATH_START.match(row))
    fills_the_row = not row.endswith("  ")
    return is_path and fills_the_row and not _PATH_END.search(cut_path + row)
