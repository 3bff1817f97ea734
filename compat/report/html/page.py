"""Renders a sweep's results as `index.html`, from the Jinja templates beside this module.

The page is one file that fetches nothing, so it can be mailed or opened from a CI artifact. Its
summary is plain HTML. Its script filters and draws the rest, from JSON that the page holds.
"""

import base64
import hashlib
import json
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import jinja2

from compat.defects import answers
from compat.defects.answers import Place, Topic
from compat.defects.building import ledger_of
from compat.defects.causes import mark_of
from compat.defects.ledger import RAN, Cause, Ledger, Mark
from compat.facts import gpus
from compat.report.digest import CellGroup, Digest
from compat.report.html import lookup
from compat.report.html.packing import Values, packed
from compat.report.html.panels import Panels, end_of_traceback
from compat.report.legend import State
from compat.report.text.outline import Outline
from compat.report.text.wording import counted
from compat.results.gpu_predictions import gpu_tables
from compat.results.model import Cell
from compat.results.timeline import Timeline

FILE_NAME = "index.html"
_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("lookup.js", "drawing.js", "timeline.js", "panel.js", "page.js")
_MOST_RELEASES_OF_A_SWEEP = 12  # a page with more is a history, and leads with the lookup
# Each mark has a sign as well as a colour, so that the page reads without colour.
_LEGEND = {
    Mark.PASS: ("\N{CHECK MARK}", "passed"),
    Mark.MISMATCH: ("\N{NOT EQUAL TO}", "wrong numbers"),
    Mark.CHANGED: ("\N{GREEK CAPITAL LETTER DELTA}", "other outputs than the releases around it"),
    Mark.ERROR: ("!", "raised, crashed or hung"),
    Mark.OTHER_PATH: ("\N{RIGHTWARDS ARROW}", "got another attention path"),
    Mark.UNSUPPORTED: ("\N{MIDDLE DOT}", "declined by the release"),
    Mark.NOT_RUN: ("?", "not run"),
    Mark.UNRESOLVABLE: ("\N{MULTIPLICATION SIGN}", "cannot be installed together"),
}


def render(digest: Digest, changes: Outline | None = None) -> str:
    """Return the page. `changes` says what changed since an earlier sweep, if one was given."""
    timeline = Timeline(digest.results)
    ledger = ledger_of(digest.results, timeline)
    panels = Panels(digest.results, timeline, ledger)
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    template = _template_engine().get_template(FILE_NAME)
    return template.render(
        digest=digest,
        results=digest.results,
        changes=changes,
        # Those with a known cause are left to the section on defects.
        problems=[group for group in digest.problems if group.state is not State.KNOWN],
        timeline=timeline,
        is_history=len(timeline.releases) > _MOST_RELEASES_OF_A_SWEEP,
        ledger=ledger,
        models_that_ran=len({cell.family for cell in digest.results.cells if cell.status.ran}),
        address_of=panels.address_of,
        defects=_defects_in(ledger),
        gpu_tables=gpu_tables(digest.predictions, timeline),
        data=packed(_data_for_the_script(ledger, panels, digest)),
        script=script,
        # The page's security policy lets only the script with this hash run.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _data_for_the_script(ledger: Ledger, panels: Panels, digest: Digest) -> dict[str, Any]:
    values = Values()
    return {
        "ledger": json.loads(ledger.as_json()),
        "panels": panels.data(values),
        "lookup": lookup.data_of(ledger, values),
        "values": values.stored,
        "folded": sorted(digest.folded),
        "marks": [
            {
                "letter": mark.value,
                "name": mark.label,
                "sign": sign,
                "meaning": meaning,
                "ran": mark in RAN,
            }
            for mark in Mark
            if mark in _LEGEND
            for sign, meaning in [_LEGEND[mark]]
        ],
    }


def _defects_in(ledger: Ledger) -> dict[Cause, dict[tuple[str, int], list[Place]]]:
    """Return the places of each known cause, by their range. The silent causes come first."""
    known = answers.through_releases(ledger, ledger.models).get(Topic.WRONG, {})
    defects: dict[Cause, dict[tuple[str, int], list[Place]]] = {}
    for cause in sorted(
        known, key=lambda cause: (list(Mark).index(cause.mark), -len(known[cause]))
    ):
        by_range = defects[cause] = {}
        for place in known[cause]:
            assert place.fault is not None
            by_range.setdefault((place.fault.span, place.fault.unchecked), []).append(place)
    return defects


def _template_engine() -> jinja2.Environment:
    """Return Jinja, with the tables and functions that every template may use."""
    engine = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    engine.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    engine.globals.update(
        Mark=Mark,
        legend=_LEGEND,
        mark_of=mark_of,
        worst_mark=_worst_mark,
        architecture_of=_architecture_of,
        by_outcome=_by_outcome,
        counted=counted,
        end_of_traceback=end_of_traceback,
    )
    return engine


def _worst_mark(cells: list[Cell]) -> Mark:
    """Return the mark that stands for several cells. Wrong numbers outrank a crash."""
    return min(map(mark_of, cells), key=list(Mark).index)


def _architecture_of(gpu: str) -> str:
    """Return as much as is known of a GPU's architecture, such as "Turing 7.5"."""
    _, capability = gpus.identify(gpu)
    return " ".join(filter(None, [gpus.architecture_of(capability), capability]))


def _by_outcome(group: CellGroup) -> list[list[Cell]]:
    """Split a group into cells that ended alike and so share a line, with the failures first."""
    alike: dict[Hashable, list[Cell]] = {}
    for cell in group.cells:
        alike.setdefault((cell.status, cell.detail, cell.known), []).append(cell)
    return sorted(alike.values(), key=lambda cells: not cells[0].status.is_red)
