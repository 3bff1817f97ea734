"""Gathers what the page's script needs to show the checks behind each tile of the timeline.

A *tile* is the mark for one row, which is a model on an attention path, in one release. Opening it
shows a *panel*. The ledger has each check's mark, and the data here adds the words, the versions
and the command. Each text is stored once, and is referred to by its position in a list.
"""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeVar

from compat.annotate.timeline import Row, Timeline
from compat.report import cells as commands
from compat.report.text.wording import printable
from compat.results.model import Cell, CellDiagnosis, Results
from compat_harness.cells import Status

Value = TypeVar("Value", bound=Hashable)

# A page with more cells keeps no tracebacks, and no numbers of checks that passed.
_MOST_CELLS_IN_FULL = 50_000
_TRACEBACK_LINES = 24
_UNFIT_FOR_AN_ID = re.compile(r"[^\w.]+", re.ASCII)


@dataclass(frozen=True)
class _Note:
    """What a panel says of one check, beside its mark."""

    detail: str
    traceback: str | None = None
    diagnosis: CellDiagnosis | None = None


class _Numbering(Generic[Value]):
    """Distinct values, numbered as they come."""

    def __init__(self) -> None:
        self.numbers: dict[Value, int] = {}

    def number_of(self, value: Value) -> int:
        return self.numbers.setdefault(value, len(self.numbers))


class Panels:
    """The panels of one timeline."""

    def __init__(self, results: Results, timeline: Timeline) -> None:
        self._results = results
        self._timeline = timeline
        self._is_brief = len(results.cells) > _MOST_CELLS_IN_FULL
        self._notes: _Numbering[_Note] = _Numbering()
        self._endings: _Numbering[str] = _Numbering()
        self._environments = {one.id: number for number, one in enumerate(results.environments)}
        self._row_ids = _row_ids(timeline)

    def address_of(self, family: str, path: str, release: str) -> str:
        """Return a panel's link. People share it, so it is readable: "#llama-sdpa-4.57.6"."""
        return f"#{self._row_ids[family, path]}-{_as_id(release)}"

    def as_data(self) -> dict[str, Any]:
        """Return the JSON for `panel.js`. Its rows are in the order of the ledger's."""
        rows = [self._of_row(row) for row in self._timeline.rows]
        return {
            "rows": rows,
            "releaseIds": [_as_id(release) for release in self._timeline.releases],
            "notes": [asdict(note, dict_factory=_without_none) for note in self._notes.numbers],
            "endings": list(self._endings.numbers),
            "environments": [
                {
                    "command": commands.rerun_start(environment),
                    "pins": ", ".join(map(" ".join, environment.pins.items())),
                    "device": environment.device,
                }
                for environment in self._results.environments
            ],
        }

    def _of_row(self, row: Row) -> dict[str, Any]:
        notes: dict[str, list[list[int]]] = {}
        environments: list[list[int]] = []
        endings: list[list[int]] = []
        for position, release in enumerate(self._timeline.releases):
            spot = row.spots.get(release)
            if spot is None:
                continue
            for cell in spot.cells:
                note = self._notes.number_of(self._note_of(cell))
                _extend(notes.setdefault(cell.check, []), position, note)
            to_repeat = [cell for cell in spot.cells if cell.status.is_red] or spot.cells
            _extend(endings, position, self._endings.number_of(commands.rerun_end(to_repeat)))
            _extend(environments, position, self._environments[to_repeat[0].environment])
        cells = [spot.cells[0] for spot in row.spots.values()]
        return {
            "id": self._row_ids[row.family, row.lane.label],
            "dtype": cells[-1].dtype,
            "selection": commands.rerun_models(cells),
            "notes": notes,
            "environments": environments,
            "endings": endings,
        }

    def _note_of(self, cell: Cell) -> _Note:
        if self._is_brief:
            return _Note("" if cell.status is Status.PASS else cell.detail)
        traceback = cell.traceback and end_of_traceback(cell.traceback)
        return _Note(cell.detail, traceback, cell.diagnosis)


def _extend(changes: list[list[int]], position: int, value: int) -> None:
    """Note a value at a release. It holds for later ones too, so only a change is stored."""
    if not changes or changes[-1][1] != value:
        changes.append([position, value])


def _without_none(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value is not None}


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
