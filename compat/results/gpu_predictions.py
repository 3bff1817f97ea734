"""Sets the doctor's predictions for GPUs beside what was measured on those GPUs, if anything was.

Results from several machines can be merged, so a prediction that was made on a laptop may meet
cells from the GPU that it is about.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from compat.facts import gpus, ranges
from compat.facts.attention import PathStatus
from compat.facts.vendors import DEFAULT_VENDOR
from compat.results.lanes import Lane
from compat.results.model import Cell, Prediction, Results
from compat.results.timeline import Timeline
from compat_harness import checks
from compat_harness.cells import Reason, Status
from compat_harness.versions import release


@dataclass(frozen=True)
class CheckedPrediction:
    """A prediction, with the cells that ran on its GPU and bear on it."""

    prediction: Prediction
    measured: list[Cell]

    @property
    def worst(self) -> Cell | None:
        """Return a measured cell: one that failed, else one that passed, else one declined."""
        return max(
            self.measured, key=lambda cell: (cell.status.is_red, cell.status.ran), default=None
        )

    @property
    def is_wrong_output(self) -> bool:
        """Say whether the numbers are wrong: as measured, or as predicted if nothing was."""
        if self.worst:
            return self.worst.status is Status.MISMATCH
        return self.prediction.status is PathStatus.WRONG_OUTPUT

    @property
    def is_contradicted(self) -> bool:
        """Say whether the measurements show that the prediction was wrong."""
        worst, predicted = self.worst, self.prediction.status
        if worst is None or predicted is PathStatus.UNKNOWN:
            return False
        if worst.status is not Status.PASS:
            return predicted is PathStatus.RUNS
        if predicted is PathStatus.WRONG_OUTPUT:
            return any(checks.compares_outputs(cell.check) for cell in self.measured)
        return predicted is not PathStatus.RUNS


def checked_predictions(results: Results) -> list[CheckedPrediction]:
    """Return each of the results' predictions, with its measurements."""
    measured: dict[Hashable, list[Cell]] = {}
    for cell in filter(_bears_on_a_prediction, results.cells):
        for gpu in _names_for(cell.device):
            # This is the `key` that a prediction about the cell would have.
            key = (frozenset(cell.pins.items()), gpu, cell.family, cell.attention)
            measured.setdefault(key, []).append(cell)
    return [
        CheckedPrediction(prediction, measured.get(prediction.key, []))
        for prediction in results.predictions
    ]


def _bears_on_a_prediction(cell: Cell) -> bool:
    """Say whether a cell shows how plain inference fares on a real GPU."""
    # The other kind of evidence is "emulated": plain torch stood in for flash-attn's kernels.
    if cell.device == "cpu" or cell.evidence != "measured" or not checks.is_ordinary(cell.check):
        return False
    if cell.status is Status.UNSUPPORTED:
        # A refusal counts too, unless it is for lack of a package, which a prediction assumes.
        return cell.reason is not Reason.NOT_INSTALLED
    return cell.status.ran


def _names_for(device: str) -> set[str]:
    """Return the names that a matrix may give this GPU: its own, and that of its architecture."""
    _, capability = gpus.identify(device)
    if capability is None:
        return {device}
    return {device, DEFAULT_VENDOR.architecture_name(capability)}


@dataclass(frozen=True)
class GpuTableEntry:
    """What to expect of one path on one GPU."""

    newest: CheckedPrediction  # that of the newest release
    wrong_in: str  # the ranges that give wrong numbers; empty if only one release was swept
    is_measured: bool  # whether each of those was measured, and none only predicted


@dataclass(frozen=True)
class GpuTable:
    """One family's table, with a row for each GPU and a column for each path."""

    release: str  # the newest that has a prediction
    lanes: list[Lane]
    rows: dict[str, dict[Lane, GpuTableEntry]]


def gpu_tables(predictions: Iterable[CheckedPrediction], timeline: Timeline) -> dict[str, GpuTable]:
    """Return the table of each family that has predictions."""
    by_family: dict[str, list[CheckedPrediction]] = {}
    for checked in predictions:
        by_family.setdefault(checked.prediction.family, []).append(checked)
    return {family: _table(its_own, timeline) for family, its_own in by_family.items()}


def _table(predictions: list[CheckedPrediction], timeline: Timeline) -> GpuTable:
    series: dict[tuple[str, Lane], dict[str, CheckedPrediction]] = {}
    for checked in predictions:
        prediction = checked.prediction
        lane = timeline.lanes.of_traits(prediction.attention, prediction.pins)
        by_release = series.setdefault((prediction.gpu, lane), {})
        by_release[timeline.release_of(prediction.pins)] = checked

    rows: dict[str, dict[Lane, GpuTableEntry]] = {}
    releases: list[str] = []
    for (gpu, lane), by_release in series.items():
        rows.setdefault(gpu, {})[lane] = _entry(by_release)
        releases += by_release
    lanes = sorted({lane for _, lane in series}, key=lambda lane: lane.order)
    return GpuTable(max(releases, key=release), lanes, rows)


def _entry(by_release: dict[str, CheckedPrediction]) -> GpuTableEntry:
    wrong = [version for version, checked in by_release.items() if checked.is_wrong_output]
    span = ", ".join(map(ranges.span, ranges.runs(wrong, sorted(by_release, key=release))))
    return GpuTableEntry(
        newest=by_release[max(by_release, key=release)],
        wrong_in=span if len(by_release) > 1 else "",  # with one release, `newest` says it all
        is_measured=all(by_release[version].measured for version in wrong),
    )
