"""Finishes a sweep's results, in the same way for `compat run` and for a nox session."""

from collections.abc import Callable, Sequence

from compat.results.model import Results
from compat.sweep import diagnoses, predictions
from compat.sweep.session_plan import SessionPlan


def finish(
    results: Results, plans: Sequence[SessionPlan], say: Callable[[str], None], *, offline: bool
) -> Results:
    """Return the results with predictions and diagnoses added.

    `plans` holds the plan of each environment of `results`, in the same order. A diagnosis may
    download releases to read their source: `say` reports that, and `offline` forbids it.
    """
    predicted = predictions.added_to(results, plans)
    return diagnoses.added_to(predicted, say, offline=offline)
