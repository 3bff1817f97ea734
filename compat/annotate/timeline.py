"""Lays a sweep's results out along the releases of one package, which is called the axis.

A cell is the result of one check on one model in one environment. The timeline has a row for each
model family and lane (an attention path; see `lanes`), and in each row a spot for each release that
was swept. From that follows the newest release that is right for each family. A *sweep* runs the
checks on many combinations of versions, and an environment's `pins` are its combination.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from compat.annotate.lanes import Lane, Lanes
from compat.annotate.states import worst_of
from compat.facts import ranges
from compat.results.model import Cell, Environment, Results
from compat_harness.cells import Status
from compat_harness.versions import release

_PROJECT = "project"  # in place of a family, for a project's own tests
_NO_RELEASE = "-"  # for an environment that does not pin the axis


@dataclass(frozen=True, eq=False)  # compared by identity, so that a spot can be a dictionary's key
class Spot:
    """A spot is the cells of one row at one release."""

    release: str
    cells: list[Cell]

    @cached_property
    def worst(self) -> Cell:
        """Return the cell that stands for them all."""
        return worst_of(self.cells)


@dataclass(frozen=True)
class Row:
    """A row is one family in one lane, through the releases."""

    family: str
    lane: Lane
    spots: dict[str, Spot]  # by release, oldest first

    @property
    def newest_right(self) -> Spot | None:
        """Return the newest spot at which every check passed, but for any that were declined."""
        right = [spot for spot in self.spots.values() if spot.worst.status is Status.PASS]
        return right[-1] if right else None

    @property
    def has_red(self) -> bool:
        """Say whether any release shows an error or wrong numbers."""
        return any(spot.worst.status.is_red for spot in self.spots.values())


class Timeline:
    """A timeline is every row of one sweep."""

    def __init__(self, results: Results) -> None:
        self.axis = _choose_axis(results.environments)
        swept = {self.release_of(environment.pins) for environment in results.environments}
        self.releases = sorted(swept, key=lambda version: (release(version), version))
        self.lanes = Lanes(results.cells, self.axis)
        self.families = self._rows_by_family(results.cells)

    @property
    def rows(self) -> list[Row]:
        """Return the rows of all the families."""
        return [row for rows in self.families.values() for row in rows]

    def release_of(self, pins: Mapping[str, str]) -> str:
        """Return the place on the axis of an environment that pins these versions."""
        return pins.get(self.axis, _NO_RELEASE)

    def newest_right(self, family: str) -> Spot | None:
        """Return the newest spot at which the family is right in some lane."""
        spots = filter(None, (row.newest_right for row in self.families[family]))
        return max(spots, key=lambda spot: self.releases.index(spot.release), default=None)

    def span(self, releases: Iterable[str]) -> str:
        """Return some of the releases as ranges, such as "4.42.4 to 4.51.3, 5.0.0"."""
        return ", ".join(ranges.span(run) for run in ranges.runs(set(releases), self.releases))

    def _rows_by_family(self, cells: Iterable[Cell]) -> dict[str, list[Row]]:
        """Sort the cells into rows. Families keep the order in which they were swept."""
        by_row: dict[tuple[str, Lane], list[Cell]] = defaultdict(list)
        for cell in cells:
            by_row[cell.family or _PROJECT, self.lanes.of_cell(cell)].append(cell)
        families: dict[str, list[Row]] = {}
        for (family, lane), row_cells in by_row.items():
            families.setdefault(family, []).append(Row(family, lane, self._spots(row_cells)))
        for rows in families.values():
            rows.sort(key=lambda row: row.lane.order)
        return families

    def _spots(self, cells: Iterable[Cell]) -> dict[str, Spot]:
        """Sort the cells of one row by release."""
        by_release: dict[str, list[Cell]] = defaultdict(list)
        for cell in cells:
            by_release[self.release_of(cell.pins)].append(cell)
        return {
            version: Spot(version, by_release[version])
            for version in self.releases
            if version in by_release
        }


def _choose_axis(environments: Sequence[Environment]) -> str:
    """Return the package to lay the results out along, or "" if nothing is pinned."""
    versions: dict[str, set[str]] = defaultdict(set)
    for environment in environments:
        for package, version in environment.pins.items():
            versions[package].add(version)
    # Another package may have more versions only because it follows transformers' dates.
    if len(versions.get("transformers", ())) > 1:
        return "transformers"
    return max(
        versions,
        key=lambda package: (len(versions[package]), package == "transformers"),
        default="",
    )
