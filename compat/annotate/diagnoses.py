"""Adds `explain`'s answer to the cells that raised."""

from collections.abc import Callable
from dataclasses import replace

from compat.explain import ranking as causes
from compat.explain.timeline import Libraries
from compat.results.model import Cell, Diagnosis, Results
from compat_harness.cells import Status

_MOST_FAILURES = 200


def added_to(
    results: Results, progress: Callable[[str], None], *, offline: bool = False
) -> Results:
    """Known cells have their reason already. One failure in one environment is explained once."""
    libraries = Libraries(progress, offline=offline)
    environments = {each.id: each for each in results.environments}
    found: dict[tuple[str, str], Diagnosis | None] = {}

    def explained(cell: Cell) -> Cell:
        if cell.status is not Status.ERROR or cell.known or cell.diagnosis:
            return cell
        key, environment = (cell.environment, cell.detail), environments[cell.environment]
        if key not in found and len(found) < _MOST_FAILURES:
            text = f"GPU: {environment.gpu}\n" * bool(environment.gpu) + (
                cell.traceback or cell.detail
            )
            versions = {**environment.pins, **environment.packages}
            best = causes.explain(text, libraries, versions).diagnoses[:1]
            found[key] = next(
                (Diagnosis(d.code, d.culprit, d.confidence, d.cause, d.fix) for d in best), None
            )
        return replace(cell, diagnosis=found.get(key))

    try:
        return replace(results, cells=tuple(map(explained, results.cells)))
    except KeyboardInterrupt:  # a slow download must not cost the results
        return results
