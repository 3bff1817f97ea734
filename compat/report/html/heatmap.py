"""Makes the tiles of the heat map, which `page.py` puts in the HTML report.

The heat map draws a *timeline*: a column for each release that was tested, and a row for each model
family and *lane* (an attention path, such as `sdpa`). A *spot* is the checks at one row and column.
Its *tile* is the mark in the heat map, which links to a panel with the details of those checks.
"""

import re
from collections import Counter
from dataclasses import dataclass

from compat.annotate.timeline import Spot, Timeline
from compat.report.digest import Digest, Group

_UNFIT_FOR_AN_ID = re.compile(r"[^\w.]+", re.ASCII)


@dataclass(frozen=True)
class Tile:
    """A tile is what the page needs to show one spot."""

    id: str  # of the panel; people share it in links, so it is readable: "llama-sdpa-4.57.6"
    group: Group


def tiles_of(timeline: Timeline, digest: Digest) -> dict[Spot, Tile]:
    """Return the tile of every spot."""
    tiles = {}
    uses: Counter[str] = Counter()
    for row in timeline.rows:
        for spot in row.spots.values():
            name = _UNFIT_FOR_AN_ID.sub("-", f"{row.family} {row.lane.label} {spot.release}")
            # Families such as `org/model` and `org-model` come out alike, and an id must be unique.
            uses[name] += 1
            unique_name = name if uses[name] == 1 else f"{name}~{uses[name]}"
            tiles[spot] = Tile(unique_name, digest.group(spot.cells))
    return tiles
