"""Results laid out along one package's releases: a row for each family and lane."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from compat.facts.ranges import runs
from compat.report.digest import Digest, Group
from compat.results.model import Cell
from compat_harness.cells import ATTENTION_PATHS, FLASH_2, Status, dtypes_for
from compat_harness.versions import release

PROJECT = "project"


@dataclass(frozen=True)
class Lane:
    """An attention path, with whatever else sets some of its cells apart."""

    attention: str
    details: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        text = " ".join([self.attention or "tests", *self.details])
        return text.replace(f"{FLASH_2} flash-attn", "flash-attn").replace(
            "flash_attention_", "flash-attn "
        )

    @property
    def order(self) -> tuple[object, ...]:
        known = ATTENTION_PATHS.index(self.attention) if self.attention in ATTENTION_PATHS else 99
        return (
            known,
            self.attention,
            [(release(each.rpartition(" ")[2]), each) for each in self.details],
        )


@dataclass(frozen=True)
class Tile:
    id: str
    release: str
    group: Group

    @property
    def is_right(self) -> bool:
        return self.group.state == Status.PASS.value


@dataclass(frozen=True)
class Row:
    family: str
    lane: Lane
    tiles: dict[str, Tile] = field(default_factory=dict)  # by release, oldest first

    @property
    def newest_right(self) -> Tile | None:
        return next((each for each in reversed(self.tiles.values()) if each.is_right), None)

    @property
    def has_red(self) -> bool:
        return any(each.group.worst.status.is_red for each in self.tiles.values())


class HeatMap:
    def __init__(self, digest: Digest) -> None:
        cells = digest.results.cells
        facts = [column.environment.pins for column in digest.columns]
        counts = Counter(name for name, _ in {pin for each in facts for pin in each.items()})
        # A package that follows transformers, as accelerate may, is no axis of its own.
        self.axis = max(
            counts,
            key=lambda n: (n == "transformers" and counts[n] > 1, counts[n], n == "transformers"),
            default="",
        )
        self.releases = sorted(
            {self.release_of(each) for each in facts}, key=lambda v: (release(v), v)
        )
        self._others = _other_axes(cells, self.axis)
        columns = {column.environment.id: column for column in digest.columns}
        groups: dict[tuple[str, Lane], dict[str, Group]] = defaultdict(dict)
        for cell in cells:
            lane = self.lane_of(cell.attention, _facts(cell))
            row, version = groups[cell.family or PROJECT, lane], self.release_of(cell.pins)
            row.setdefault(version, Group(columns[cell.environment], [])).cells.append(cell)
        self.families: dict[str, list[Row]] = {family: [] for family, _ in groups}
        taken: Counter[str] = Counter()
        for (family, lane), by_release in sorted(groups.items(), key=lambda each: each[0][1].order):
            self.families[family].append(made := Row(family, lane))
            for version in filter(by_release.__contains__, self.releases):
                name = re.sub(r"[^\w.]+", "-", f"{family} {lane.label} {version}", flags=re.ASCII)
                taken[name] += 1
                unique = f"{name}~{taken[name]}" if taken[name] > 1 else name
                made.tiles[version] = Tile(unique, version, by_release[version])

    def release_of(self, pins: Mapping[str, str]) -> str:
        return pins.get(self.axis, "-")

    def lane_of(self, attention: str, facts: Mapping[str, str]) -> Lane:
        shown = (name for name in self._others.get(attention, ()) if name in facts)
        return Lane(
            attention,
            tuple(facts[n] if n in ("dtype", "device") else f"{n} {facts[n]}" for n in shown),
        )

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.families.values() for row in rows]

    def newest_right(self, family: str) -> Tile | None:
        tiles = filter(None, (row.newest_right for row in self.families[family]))
        return max(tiles, key=lambda tile: self.releases.index(tile.release), default=None)

    def span(self, releases: Iterable[str]) -> str:
        """As in "4.42.4 to 4.51.3, 5.0.0"."""
        return ", ".join(
            run[0] + f" to {run[-1]}" * (len(run) > 1) for run in runs(set(releases), self.releases)
        )


def _facts(cell: Cell) -> dict[str, str]:
    return {**cell.pins, "dtype": cell.dtype, "device": cell.device}


def _other_axes(cells: Iterable[Cell], axis: str) -> dict[str, list[str]]:
    """For each path, what else differs among its cells of one release."""
    seen: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    others: dict[str, dict[str, None]] = defaultdict(dict)
    for cell in {(c.environment, c.attention, c.dtype, c.device): c for c in cells}.values():
        for name, value in _facts(cell).items():
            values = seen[cell.attention, cell.pins.get(axis, ""), name]
            values.add(value)
            is_unusual = name == "dtype" and value not in (
                "",
                *dtypes_for(cell.attention, ["float32"]),
            )
            if len(values) > 1 or is_unusual:
                others[cell.attention][name] = None
    return {attention: list(names) for attention, names in others.items()}
