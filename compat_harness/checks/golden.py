"""Checks that the outputs equal the goldens: those recorded when the family was frozen.

It catches a fault that all attention paths share, which no comparison between them can.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from compat_harness.cells import Case, Outcome
from compat_harness.checks import Check, Prerequisite, Use
from compat_harness.measure.comparison import verdict

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench


def _run(bench: Bench, case: Case) -> Outcome:
    actual = bench.task.usual_outputs(bench.load(case), bench.device)
    subject = f"{bench.task.output_name} against the goldens"
    return verdict([bench.compare_outputs(subject, actual, bench.golden_outputs, case.dtype)])


CHECK = Check(
    "golden",
    _run,
    Use.INFERENCE,
    symptom="a forward pass differs from the recorded outputs",
    compares_outputs=True,
    needs=(Prerequisite.GOLDENS,),
)
