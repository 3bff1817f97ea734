"""Checks that an attention path gives eager's outputs, however the model is called.

A path often has separate code for no mask, a mask of ones and real padding, so each is tried.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from compat_harness.cells import Case, Outcome
from compat_harness.checks import Check, Use
from compat_harness.measure.comparison import verdict

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench


def _run(bench: Bench, case: Case) -> Outcome:
    task, model = bench.task, bench.load(case)
    calls = task.equivalent_calls(model, bench.device)
    results = [task.outputs(model, call.inputs, cache=call.cache) for call in calls]
    comparisons = []
    for call, actual in zip(calls, results):
        reference = bench.reference_for(call, case.dtype)
        subject = f"{task.output_name} with {call.label} against {reference.source}"
        part = call.unchanged
        comparisons.append(
            bench.compare_outputs(subject, actual[part], reference.values[part], case.dtype)
        )
    return verdict(comparisons)


CHECK = Check(
    "parity",
    _run,
    Use.INFERENCE,
    symptom="a forward pass differs between attention paths or masks",
    compares_outputs=True,
)
