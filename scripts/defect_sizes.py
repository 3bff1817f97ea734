"""Writes compat/facts/defect_sizes.json: how far off each shipped defect's cells were measured.

    python scripts/defect_sizes.py [RESULTS]...

The results default to the published sweeps. Run this after adding a row to defects.toml, or
after sweeping one of them again.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from compat.results import store
from compat.results.model import Results
from compat_harness.cells import Status
from compat_harness.known import DEFECT_SIZES, shipped_defects, size_key

PUBLISHED = [Path(__file__).parents[1] / "reports" / name for name in ("history", "flex")]


def measured_sizes(results: Results) -> dict[str, dict[str, list[float | None]]]:
    """Return the distinct sizes of each defect's cells. None stands for outputs not finite."""
    packages = {environment.id: environment.packages for environment in results.environments}
    # A defect that has a message is told by that, and needs no size.
    defects = [defect for defect in shipped_defects() if not defect.detail]
    found: dict[str, dict[str, set[float | None]]] = defaultdict(lambda: defaultdict(set))
    for cell in results.cells:
        if cell.status is not Status.MISMATCH:
            continue
        versions = {**cell.pins, **packages[cell.environment]}
        size = None if cell.difference is None else float(f"{cell.difference:.2g}")
        for defect in defects:
            if defect.expects(versions, cell.case, cell.device):
                found[defect.reason][size_key(cell.case)].add(size)
    return {
        reason: {key: sorted(sizes, key=str) for key, sizes in sorted(by_cell.items())}
        for reason, by_cell in sorted(found.items())
    }


def as_text(sizes: dict[str, dict[str, list[float | None]]]) -> str:
    """Return the sizes as JSON with one cell to a line, so that a change reads well as a diff."""
    defects = []
    for reason, by_cell in sizes.items():
        lines = [f"  {json.dumps(key)}: {json.dumps(values)}" for key, values in by_cell.items()]
        defects.append(f" {json.dumps(reason)}: {{\n" + ",\n".join(lines) + "\n }")
    return "{\n" + ",\n".join(defects) + "\n}\n"


if __name__ == "__main__":
    sources = [Path(argument) for argument in sys.argv[1:]] or PUBLISHED
    DEFECT_SIZES.write_text(as_text(measured_sizes(store.read_merged(sources))), encoding="utf-8")
