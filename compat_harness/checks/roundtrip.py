"""Checks that a model which is saved and loaded again is the same model, in the same form.

Other programs read a checkpoint by its tensors' names and its config. So it is not enough that the
release which wrote it can read it back.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from compat_harness.cells import Case, Outcome, Status
from compat_harness.checks import Check, Use
from compat_harness.measure.comparison import verdict
from compat_harness.measure.scratch import scratch_folder
from compat_harness.models.families import CONFIG

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench


def _run(bench: Bench, case: Case) -> Outcome:
    from compat_harness.measure import loading, saved_form

    model = bench.load(case)
    expected = bench.task.usual_outputs(model, bench.device)
    with scratch_folder() as scratch:
        folder = Path(scratch)
        if hasattr(model, "save_pretrained"):
            model.save_pretrained(scratch, safe_serialization=True)
        if bench.wrap and not (folder / CONFIG).exists():  # it may save an adapter, or nothing
            stock = _run(bench.wrapped_by(None), case)
            remark = "of the stock model, since the wrapper saves no whole checkpoint"
            return replace(stock, detail=f"{stock.detail}; {remark}")

        copy = loading.load_saved(bench.family, folder, case.attention, case.dtype, bench.device)
        copy = bench.wrapped(copy, case)
        change = saved_form.first_change(model, bench.family.folder, copy, folder)
        if change:
            return Outcome(Status.MISMATCH, change)
        actual = bench.task.usual_outputs(copy, bench.device)

    subject = f"{bench.task.output_name} after saving and loading"
    return verdict([bench.compare_outputs(subject, actual, expected, case.dtype)])


CHECK = Check("roundtrip", _run, Use.SAVING, symptom="saving and loading changes the outputs")
