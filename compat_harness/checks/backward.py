"""Checks that a backward pass gives the gradients of eager attention, or of the goldens."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from compat_harness.cells import Case, Outcome, Status
from compat_harness.checks import Check, Use
from compat_harness.measure.comparison import verdict

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench


def _run(bench: Bench, case: Case) -> Outcome:
    from compat_harness.measure import gradients, tolerance
    from compat_harness.measure.bench import EAGER, Reference

    actual = gradients.measure(bench.task, bench.load(case), bench.device)
    if not tolerance.is_finite(actual):
        return Outcome(Status.MISMATCH, "gradients are not finite")

    reference = bench.reference_gradients(case)
    # A wrapper with adapters or shards has parameters that the stock model lacks. All that they
    # can be compared with is the same wrapper on eager, and only if eager can be trusted.
    has_own_parameters = bench.wrap is not None and actual.keys().isdisjoint(reference.values)
    if has_own_parameters:
        if reference.source != EAGER or case.attention == "eager":
            return Outcome(Status.PASS, "gradients are finite; the wrapper's have no reference")
        wrapped_eager = bench.load(replace(case, attention="eager"))
        expected = gradients.measure(bench.task, wrapped_eager, bench.device)
        reference = Reference("the wrapped eager", expected)
    return verdict([bench.compare_gradients(actual, reference, case.dtype)])


CHECK = Check(
    "backward", _run, Use.TRAINING, symptom="the gradients differ from the reference", trains=True
)
