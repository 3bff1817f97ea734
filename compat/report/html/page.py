"""`index.html`: one file with nothing to fetch. Its script only filters, and moves the focus."""

import base64
import hashlib
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from compat.report.digest import LEGEND, Digest, Group
from compat.report.html import overviews
from compat.report.html.heatmap import HeatMap
from compat.report.text.outline import Outline
from compat.report.text.wording import counted, listed, printable
from compat.results.model import Cell

FILE_NAME = "index.html"
_TEMPLATES = Path(__file__).with_name("templates")
_TRACEBACK_LINES = 24
_SIGNS = {
    "pass": "\u2713", "mismatch": "\u2260", "error": "!",
    "unsupported": "\xb7", "not-run": "?", "unresolvable": "\xd7",
}  # fmt: skip


def render(digest: Digest, changes: Outline | None = None) -> str:
    templates = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        signs=_SIGNS,
        meanings={state: meaning for state, (_, meaning) in LEGEND.items()},
        architecture=overviews.architecture,
        counted=counted,
        listed=listed,
        alike=_alike,
        trimmed=_trimmed,
    )
    heat, script = HeatMap(digest), (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    return templates.get_template(FILE_NAME).render(
        digest=digest,
        changes=changes,
        heat=heat,
        defects=overviews.defects(heat),
        gpu_tables=overviews.gpu_tables(digest, heat),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _alike(group: Group) -> list[list[Cell]]:
    """Cells with one outcome are shown once, the red ones first."""
    sets: dict[object, list[Cell]] = {}
    for cell in group.cells:
        sets.setdefault((cell.status, cell.detail, cell.known), []).append(cell)
    return sorted(sets.values(), key=lambda cells: not cells[0].status.is_red)


def _trimmed(traceback: str) -> str:
    lines = [line for line in printable(traceback).splitlines() if line.strip(" ^~")]
    return "\n".join(["..."] * (len(lines) > _TRACEBACK_LINES) + lines[-_TRACEBACK_LINES:])
