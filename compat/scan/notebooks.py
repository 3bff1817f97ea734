"""Turns the code cells of a Jupyter notebook into one Python module."""

import json
import re
from dataclasses import dataclass, field

from compat.wheels import syntax

# IPython's own lines: `%magic`, `!command` with its continued lines, `files = !ls` and `name?`.
_IPYTHON_LINE = re.compile(
    r"(?m)^(?P<indent>[ \t]*)(?:(?:[\w, ]+= *)?[!%](?:.*\\\n)*.*|[\w.]+\?+ *$)"
)
# After these cell magics comes Python. After any other, such as `%%bash`, it does not.
_PYTHON_CELL_MAGICS = ("%%time", "%%capture", "%%prun")


@dataclass
class Notebook:
    """The Python in a notebook. Cells are numbered from 1, and those of text count too."""

    lines: list[str] = field(default_factory=list)
    origins: list[tuple[int, int]] = field(default_factory=list)  # each line's cell, and line there
    unreadable_cells: list[int] = field(default_factory=list)


def read(content: bytes) -> Notebook:
    """Return a notebook's code. Raise `ValueError` if the content is no notebook."""
    notebook = Notebook()
    for number, source in _code_cells(content):
        python = _as_python(source)
        if python is None:
            notebook.unreadable_cells.append(number)
            continue
        for line_number, line in enumerate(python.split("\n"), start=1):
            notebook.lines.append(line)
            notebook.origins.append((number, line_number))
    return notebook


def _code_cells(content: bytes) -> list[tuple[int, str]]:
    try:
        cells = enumerate(json.loads(content)["cells"], start=1)
        code = [(number, cell["source"]) for number, cell in cells if cell["cell_type"] == "code"]
        return [(number, "\n".join("".join(source).splitlines())) for number, source in code]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError("not a Jupyter notebook of format 4") from error


def _as_python(source: str) -> str | None:
    """Return a cell without IPython's additions, line for line, or None if it does not parse."""
    start = source.lstrip()
    if start.startswith("%%") and not start.startswith(_PYTHON_CELL_MAGICS):
        return ""
    # The cell is first tried as it is, since a line of an expression may start with `%` too.
    return next(filter(_parses, (source, _IPYTHON_LINE.sub(_as_pass, source))), None)


def _as_pass(match: re.Match[str]) -> str:
    return match["indent"] + "pass" + "\n" * match[0].count("\n")


def _parses(source: str) -> bool:
    try:
        syntax.parse(source.encode())
    except syntax.UNREADABLE:
        return False
    return True
