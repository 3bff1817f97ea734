"""Adds to each cell that raised what `compat explain` says of its error.

The sweep knows the exact versions and the GPU, so `explain` is told them and need not guess.
"""

from collections.abc import Callable
from dataclasses import replace

from compat.explain import ranking
from compat.explain.timeline import Libraries
from compat.results.model import Cell, CellDiagnosis, Environment, Results
from compat_harness.cells import Status

# A diagnosis may read several releases' source, so a sweep that fails in every way gets only these.
_MOST_FAILURES = 200


def added_to(
    results: Results, progress: Callable[[str], None], *, offline: bool = False
) -> Results:
    """Return the results with diagnoses. `progress` reports downloads; `offline` forbids them."""
    libraries = Libraries(progress, offline=offline)
    environments = {environment.id: environment for environment in results.environments}
    # One broken import fails every cell of an environment, and is explained only once.
    diagnoses: dict[tuple[str, str], CellDiagnosis | None] = {}
    cells = []
    try:
        for cell in results.cells:
            if not _needs_diagnosis(cell):
                cells.append(cell)
                continue
            failure = (cell.environment, cell.detail)
            if failure not in diagnoses and len(diagnoses) < _MOST_FAILURES:
                diagnoses[failure] = _diagnose(cell, environments[cell.environment], libraries)
            cells.append(replace(cell, diagnosis=diagnoses.get(failure)))
    except KeyboardInterrupt:  # giving up on a slow download must not cost the sweep's results
        return results
    return replace(results, cells=tuple(cells))


def _needs_diagnosis(cell: Cell) -> bool:
    """Say whether a cell raised, and neither a known defect nor a diagnosis says why."""
    return cell.status is Status.ERROR and not cell.known and not cell.diagnosis


def _diagnose(cell: Cell, environment: Environment, libraries: Libraries) -> CellDiagnosis | None:
    """Return the likeliest cause of a cell's error, or None if `explain` knows of none."""
    log = cell.traceback or cell.detail
    if environment.gpu:
        log = f"GPU: {environment.gpu}\n{log}"  # as a bug report would state it
    versions = {**environment.pins, **environment.packages}  # as asked for, then as installed
    ranked = ranking.explain(log, libraries, versions).diagnoses
    if not ranked:
        return None
    best = ranked[0]
    return CellDiagnosis(best.code, best.culprit, best.confidence, best.cause, best.fix)
