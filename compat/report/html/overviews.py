"""What the page says across releases: each known defect, and each GPU's outlook."""

from collections import defaultdict
from dataclasses import dataclass, field

from compat.annotate.predictions import Outlook
from compat.facts import gpus
from compat.report.digest import Digest
from compat.report.html.heatmap import HeatMap, Lane, Tile
from compat_harness.cells import Status
from compat_harness.versions import release


@dataclass
class Defect:
    reason: str
    example: Tile
    is_silent: bool
    is_measured: bool = False  # else only the emulator showed it
    families: dict[str, None] = field(default_factory=dict)
    lanes: dict[str, None] = field(default_factory=dict)
    releases: set[str] = field(default_factory=set)


def defects(heat: HeatMap) -> list[Defect]:
    """Wrong numbers first, and the longest-lived first among those."""
    found: dict[str, Defect] = {}
    for row in heat.rows:
        for tile in row.tiles.values():
            for cell in (each for each in tile.group.cells if each.status.is_red):
                if cell.known:
                    first = Defect(cell.known, tile, cell.status is Status.MISMATCH)
                    defect = found.setdefault(cell.known, first)
                    defect.families[row.family] = defect.lanes[row.lane.label] = None
                    defect.releases.add(tile.release)
                    defect.is_measured |= cell.evidence == "measured"
    return sorted(found.values(), key=lambda each: (not each.is_silent, -len(each.releases)))


@dataclass(frozen=True)
class Prospect:
    """One path on one GPU: the newest release's outlook, and where outputs are wrong."""

    newest: Outlook
    wrong_in: str
    is_measured: bool  # in every one of those releases


@dataclass(frozen=True)
class GpuTable:
    release: str
    lanes: list[Lane]
    rows: dict[str, dict[Lane, Prospect]]


def gpu_tables(digest: Digest, heat: HeatMap) -> dict[str, GpuTable]:
    """By family."""
    series: dict[str, dict[tuple[str, Lane], dict[str, Outlook]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for each in digest.outlooks:
        told = each.prediction
        lane = heat.lane_of(told.attention, told.pins)
        series[told.family][told.gpu, lane][heat.release_of(told.pins)] = each
    tables = {}
    for family, by_place in series.items():
        rows: dict[str, dict[Lane, Prospect]] = defaultdict(dict)
        for (gpu, lane), outlooks in by_place.items():
            wrong = [version for version, each in outlooks.items() if _is_wrong(each)]
            newest = outlooks[max(outlooks, key=release)]
            rows[gpu][lane] = Prospect(
                newest,
                heat.span(wrong) if len(outlooks) > 1 else "",
                all(outlooks[version].worst for version in wrong),
            )
        lanes = sorted({lane for _, lane in by_place}, key=lambda lane: lane.order)
        tables[family] = GpuTable(
            max((v for each in by_place.values() for v in each), key=release), lanes, rows
        )
    return tables


def _is_wrong(outlook: Outlook) -> bool:
    if outlook.worst:
        return outlook.worst.status is Status.MISMATCH
    return outlook.prediction.status.value == "wrong-output"


def architecture(gpu: str) -> str:
    """As in "Turing 7.5"."""
    capability = gpus.identify(gpu)[1]
    return " ".join(filter(None, [gpus.architecture_of(capability), capability]))
