"""Sets each prediction for a GPU beside what was really measured on that GPU, if anything was.

A prediction is the doctor's verdict on one model family and attention path, made without running
anything. A cell is the result of one check that did run. Results from several machines can be
merged, so a prediction made on a laptop may meet cells from the GPU that it is about.

A cell's `Status` is what happened; it is *red* for an error or wrong numbers, and it *ran* if it is
red or passed. A prediction's `Standing` is what was expected. `pins` are the exact versions.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from compat.facts import gpus
from compat.facts.attention import Standing
from compat.facts.vendors import DEFAULT_VENDOR
from compat.results.model import Cell, Prediction, Results
from compat_harness import checks
from compat_harness.cells import Status

# A prediction is about plain inference. These checks do not train, but ask for more than that.
_BEYOND_PLAIN_INFERENCE = ("packing", "offload")
# Only these checks compare the outputs with a reference, and so can show that they are right.
_COMPARING_CHECKS = ("golden", "parity")


@dataclass(frozen=True)
class Outlook:
    """An outlook is a prediction, with the cells that ran on its GPU and bear on it."""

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
        return self.prediction.status is Standing.WRONG_OUTPUT

    @property
    def is_contradicted(self) -> bool:
        """Say whether the measurements show that the prediction was wrong."""
        worst, predicted = self.worst, self.prediction.status
        if worst is None or predicted is Standing.UNKNOWN:
            return False
        if worst.status is not Status.PASS:
            return predicted is Standing.RUNS
        if predicted is Standing.WRONG_OUTPUT:
            return any(cell.check in _COMPARING_CHECKS for cell in self.measured)
        return predicted is not Standing.RUNS


def outlooks_of(results: Results) -> list[Outlook]:
    """Return one outlook for each of the results' predictions."""
    measured: dict[Hashable, list[Cell]] = {}
    for cell in filter(_bears_on_a_prediction, results.cells):
        for gpu in _names_for(cell.device):
            # This is the `key` that a prediction about the cell would have.
            key = (frozenset(cell.pins.items()), gpu, cell.family, cell.attention)
            measured.setdefault(key, []).append(cell)
    return [
        Outlook(prediction, measured.get(prediction.key, [])) for prediction in results.predictions
    ]


def _bears_on_a_prediction(cell: Cell) -> bool:
    """Say whether a cell shows how plain inference fares on a real GPU."""
    # The other kind of evidence is "emulated": plain torch stood in for flash-attn's kernels.
    if cell.device == "cpu" or cell.evidence != "measured" or not _is_plain_inference(cell.check):
        return False
    if cell.status is Status.UNSUPPORTED:
        # A refusal counts too, unless it is for lack of a package, which a prediction assumes.
        return not cell.detail.endswith("is not installed")
    return cell.status.ran


def _is_plain_inference(check_name: str) -> bool:
    if not checks.is_built_in(check_name):  # a project's own test may do anything
        return False
    check = checks.named(check_name)
    return not check.trains and check.name not in _BEYOND_PLAIN_INFERENCE


def _names_for(device: str) -> set[str]:
    """Return the names that a matrix may give this GPU: its own, and that of its architecture."""
    _, capability = gpus.identify(device)
    if capability is None:
        return {device}
    return {device, DEFAULT_VENDOR.architecture_name(capability)}
