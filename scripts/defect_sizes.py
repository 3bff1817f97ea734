"""Writes compat/facts/defect_sizes.json: how far off each shipped defect's cells were measured.

    python scripts/defect_sizes.py [RESULTS]...

The results default to the published history. Run this after adding a row to defects.toml, or
after sweeping the history again. The sizes of a check that the results lack are kept.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from compat.results import store
from compat.results.model import Results
from compat_harness.cells import Status
from compat_harness.known import DEFECT_SIZES, shipped_defects, size_key

HISTORY = Path(__file__).parents[1] / "reports" / "history"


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
        reason: {key: sorted(sizes, key=str) for key, sizes in by_cell.items()}
        for reason, by_cell in found.items()
    }


def with_other_checks_kept(results: Results) -> dict[str, dict[str, list[float | None]]]:
    """Return the measured sizes, and the shipped ones of each check that these results lack."""
    sizes = measured_sizes(results)
    measured_checks = {cell.check for cell in results.cells}
    for reason, by_cell in json.loads(DEFECT_SIZES.read_bytes()).items():
        for key, values in by_cell.items():
            if key.split()[-1] not in measured_checks:
                sizes.setdefault(reason, {})[key] = values
    return {reason: dict(sorted(by_cell.items())) for reason, by_cell in sorted(sizes.items())}


def as_text(sizes: dict[str, dict[str, list[float | None]]]) -> str:
    """Return the sizes as JSON with one cell to a line, so that a change reads well as a diff."""
    defects = []
    for reason, by_cell in sizes.items():
        lines = [f"  {json.dumps(key)}: {json.dumps(values)}" for key, values in by_cell.items()]
        defects.append(f" {json.dumps(reason)}: {{\n" + ",\n".join(lines) + "\n }")
    return "{\n" + ",\n".join(defects) + "\n}\n"


if __name__ == "__main__":
    sources = [Path(argument) for argument in sys.argv[1:]] or [HISTORY]
    sizes = with_other_checks_kept(store.read_merged(sources))
    DEFECT_SIZES.write_text(as_text(sizes), encoding="utf-8")
