"""Renders a sweep's results as `index.html`, from the Jinja templates beside this module.

A *sweep* runs checks on several combinations of versions. The input is its *digest*, in which the
*cells*, each the result of one check, are gathered into *groups* that are shown as one. The
*timeline* lays them out by release, and an *outlook* is a prediction for one kind of GPU.

The page is one file that fetches nothing, so it can be mailed or opened from a CI artifact. It
reads without its script, which only filters the rows and moves the keyboard's focus.
"""

import base64
import hashlib
from collections.abc import Hashable
from pathlib import Path

import jinja2

from compat.annotate.defects import defects_in
from compat.annotate.prospects import gpu_tables
from compat.annotate.states import State
from compat.annotate.timeline import Timeline
from compat.facts import gpus
from compat.report.digest import Digest, Group
from compat.report.html.heatmap import tiles_of
from compat.report.legend import LEGEND
from compat.report.text.outline import Outline
from compat.report.text.wording import counted, listed, printable
from compat.results.model import Cell

FILE_NAME = "index.html"
_TEMPLATES = Path(__file__).with_name("templates")
_TRACEBACK_LINES = 24
# Each status has a sign as well as a colour, so that the page reads without colour.
_SIGNS = {
    "pass": "\N{CHECK MARK}",
    "mismatch": "\N{NOT EQUAL TO}",
    "error": "!",
    "unsupported": "\N{MIDDLE DOT}",
    "not-run": "?",
    "unresolvable": "\N{MULTIPLICATION SIGN}",
}


def render(digest: Digest, changes: Outline | None = None) -> str:
    """Return the page. `changes` says what changed since an earlier sweep, if one was given."""
    timeline = Timeline(digest.results)
    script = (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    template = _template_engine().get_template(FILE_NAME)
    return template.render(
        digest=digest,
        results=digest.results,
        changes=changes,
        # Those with a known cause are left to the section on defects.
        problems=[group for group in digest.problems if group.state is not State.KNOWN],
        timeline=timeline,
        tiles=tiles_of(timeline, digest),
        defects=defects_in(timeline),
        gpu_tables=gpu_tables(digest.outlooks, timeline),
        script=script,
        # The page's security policy lets only the script with this hash run.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _template_engine() -> jinja2.Environment:
    """Return Jinja, with the tables and functions that every template may use."""
    engine = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    engine.globals.update(
        signs=_SIGNS,
        meanings={state.value: entry.meaning for state, entry in LEGEND.items()},
        architecture_of=_architecture_of,
        by_outcome=_by_outcome,
        counted=counted,
        end_of_traceback=_end_of_traceback,
        listed=listed,
    )
    return engine


def _architecture_of(gpu: str) -> str:
    """Return as much as is known of a GPU's architecture, such as "Turing 7.5"."""
    _, capability = gpus.identify(gpu)
    return " ".join(filter(None, [gpus.architecture_of(capability), capability]))


def _by_outcome(group: Group) -> list[list[Cell]]:
    """Split a group into cells that ended alike and so share a line, with the failures first."""
    alike: dict[Hashable, list[Cell]] = {}
    for cell in group.cells:
        alike.setdefault((cell.status, cell.detail, cell.known), []).append(cell)
    return sorted(alike.values(), key=lambda cells: not cells[0].status.is_red)


def _end_of_traceback(traceback: str) -> str:
    """Return a traceback's last lines, without the ones that only underline the line above."""
    lines = [line for line in printable(traceback).splitlines() if line.strip(" ^~")]
    if len(lines) > _TRACEBACK_LINES:
        lines = ["...", *lines[-_TRACEBACK_LINES:]]
    return "\n".join(lines)
