"""Gathers what the page shows when one mark of the timeline is opened."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from compat.defects.gaps import unchecked
from compat.defects.ledger import CheckedModel, Ledger, Row
from compat.report import cells as commands
from compat.report.html.packing import Values
from compat.report.text.defects import ways_out
from compat.report.text.wording import printable
from compat.results.model import Cell, Results
from compat.results.timeline import Timeline, TimelineRow
from compat_harness.cells import Status

# A page with more cells keeps no tracebacks, and no numbers of checks that passed.
_MOST_CELLS_IN_FULL = 50_000
_TRACEBACK_LINES = 24
_UNFIT_FOR_AN_ID = re.compile(r"[^\w.]+", re.ASCII)


class Panels:
    """The panels of one timeline."""

    def __init__(self, results: Results, timeline: Timeline, ledger: Ledger) -> None:
        self._timeline = timeline
        self._ledger = ledger
        self._is_brief = len(results.cells) > _MOST_CELLS_IN_FULL
        self._environments = {environment.id: environment for environment in results.environments}
        self._row_ids = _row_ids(timeline)

    def address_of(self, family: str, path: str, release: str) -> str:
        """Return a panel's link. People share it, so it is readable: "#llama-sdpa-4.57.6"."""
        return f"#{self._row_ids[family, path]}-{_as_id(release)}"

    def data(self, values: Values) -> dict[str, Any]:
        """Return the JSON for `panel.js`. Its rows are in the order of the ledger's."""
        summed_up = [(model, row) for model in self._ledger.models for row in model.rows]
        return {
            "rows": [
                self._of_row(cells_of, model, row, values)
                for cells_of, (model, row) in zip(self._timeline.rows, summed_up, strict=True)
            ],
            "releaseIds": [_as_id(release) for release in self._timeline.releases],
        }

    def _of_row(
        self, timeline_row: TimelineRow, model: CheckedModel, row: Row, values: Values
    ) -> dict[str, Any]:
        cells_at = {
            position: timeline_row.cells[release]
            for position, release in enumerate(self._timeline.releases)
            if release in timeline_row.cells
        }
        notes: dict[str, list[tuple[int, dict[str, Any]]]] = {}
        for position, cells in cells_at.items():
            for cell in cells:
                notes.setdefault(cell.check, []).append((position, self._note(cell, row, position)))
        to_repeat = {
            position: [cell for cell in cells if cell.status.is_red] or cells
            for position, cells in cells_at.items()
        }
        firsts = [cells[0] for cells in cells_at.values()]

        def by_release(words: Callable[[int], Any]) -> int:
            return values.by_release((position, words(position)) for position in cells_at)

        return {
            "id": self._row_ids[row.family, row.path],
            "evidence": f"{firsts[-1].dtype} {'emulated' if row.is_emulated else 'measured'}",
            "selection": commands.rerun_models(firsts),
            "notes": {check: values.by_release(listed) for check, listed in notes.items()},
            "environment": by_release(lambda n: self._environment_of(to_repeat[n][0])),
            "ending": by_release(lambda n: commands.rerun_end(to_repeat[n])),
            "waysOut": by_release(lambda n: ways_out(self._ledger, model, row, n)),
            "gap": by_release(lambda n: _gap(model, cells_at[n])),
        }

    def _environment_of(self, cell: Cell) -> list[str]:
        environment = self._environments[cell.environment]
        pins = ", ".join(map(" ".join, environment.pins.items()))
        return [commands.rerun_start(environment), pins, environment.device]

    def _note(self, cell: Cell, row: Row, release: int) -> dict[str, Any]:
        """Return what a panel says of one check, beside its mark."""
        if cell.status is Status.PASS and not cell.known and self._is_brief:
            return {}
        seen = (f for f in row.faults if cell.check in f.checks and release in f.releases)
        causes = [self._ledger.causes[fault.cause] for fault in seen]
        mark = row.tracks[cell.check][release]
        note = {
            "detail": "" if self._is_brief and cell.status is Status.PASS else cell.detail,
            "causes": [f"Known cause: {c.words}" for c in causes if c.is_traced and c.mark == mark],
            "traceback": not self._is_brief and cell.traceback and end_of_traceback(cell.traceback),
            "diagnosis": not self._is_brief and cell.diagnosis and asdict(cell.diagnosis),
        }
        return {key: value for key, value in note.items() if value}


def _gap(model: CheckedModel, cells: list[Cell]) -> str:
    missing = unchecked(model, {cell.check for cell in cells})
    return f"Not checked: {', '.join(missing)}" if missing else ""


def _row_ids(timeline: Timeline) -> dict[tuple[str, str], str]:
    ids = {}
    uses: Counter[str] = Counter()
    for row in timeline.rows:
        name = _as_id(f"{row.family} {row.lane.label}")
        # Families such as `org/model` and `org-model` come out alike, and an id must be unique.
        uses[name] += 1
        ids[row.family, row.lane.label] = name if uses[name] == 1 else f"{name}~{uses[name]}"
    return ids


def _as_id(words: str) -> str:
    return _UNFIT_FOR_AN_ID.sub("-", words)


def end_of_traceback(traceback: str) -> str:
    """Return a traceback's last lines, without the ones that only underline the line above."""
    lines = [line for line in printable(traceback).splitlines() if line.strip(" ^~")]
    if len(lines) > _TRACEBACK_LINES:
        lines = ["...", *lines[-_TRACEBACK_LINES:]]
    return "\n".join(lines)
