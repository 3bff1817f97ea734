"""Works out how far each known defect reaches in a sweep: its releases, families and lanes.

A known defect is the reason that a `[[known]]` entry, of compat's own list or of the user's
matrix, gives for a cell that raised or gave wrong numbers. The input is the sweep's timeline,
which has a row for each model family and lane (an attention path), and a spot for each release.

A *sweep* is one run of the *matrix*, the user's file of what to test. A *cell* is the outcome of
one check, and a *spot* holds a row's cells at one release.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from compat.annotate.timeline import Row, Spot, Timeline
from compat.results.model import Cell
from compat_harness.cells import Status


@dataclass(frozen=True)
class Defect:
    """A defect is one known cause, and everywhere that the sweep saw it."""

    reason: str
    example: Spot  # the first place in the timeline that shows it
    is_silent: bool  # it gives wrong numbers there, and raises nothing
    is_measured: bool  # otherwise only the flash-attn emulator showed it
    families: list[str]
    lanes: list[str]  # by label
    releases: set[str]


@dataclass(frozen=True)
class _Sighting:
    """A sighting is one cell with a known defect, and its place in the timeline."""

    reason: str
    row: Row
    spot: Spot
    cell: Cell


def defects_in(timeline: Timeline) -> list[Defect]:
    """Return the defects: the silent ones first, and then those that last the most releases."""
    by_reason: dict[str, list[_Sighting]] = {}
    for row in timeline.rows:
        for sighting in _sightings_in(row):
            by_reason.setdefault(sighting.reason, []).append(sighting)
    defects = [_summarise(sightings) for sightings in by_reason.values()]
    return sorted(defects, key=lambda defect: (not defect.is_silent, -len(defect.releases)))


def _sightings_in(row: Row) -> Iterator[_Sighting]:
    for spot in row.spots.values():
        for cell in spot.cells:
            if cell.status.is_red and cell.known:  # it failed, and `known` is the entry's reason
                yield _Sighting(cell.known, row, spot, cell)


def _summarise(sightings: list[_Sighting]) -> Defect:
    """Return the defect that all these sightings are of."""
    first = sightings[0]
    return Defect(
        reason=first.reason,
        example=first.spot,
        is_silent=first.cell.status is Status.MISMATCH,
        is_measured=any(sighting.cell.evidence == "measured" for sighting in sightings),
        families=list(dict.fromkeys(sighting.row.family for sighting in sightings)),
        lanes=list(dict.fromkeys(sighting.row.lane.label for sighting in sightings)),
        releases={sighting.spot.release for sighting in sightings},
    )
