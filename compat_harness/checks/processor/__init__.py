"""Checks the processor that turns pictures and sounds into a model's inputs.

Each variant is the function of that name in `trials.py`.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from compat_harness.cells import Case, Outcome, Status
from compat_harness.checks import Check, Prerequisite, Use, variant_of
from compat_harness.failures import first_sentence
from compat_harness.measure.modelless import once_for_every_path
from compat_harness.models.families import Family
from compat_harness.models.tasks import ALL_TASKS

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench

_MEDIA_TASKS = tuple(task for task in ALL_TASKS if task.name.startswith(("image", "audio")))


def _run(bench: Bench, case: Case) -> Outcome:
    return once_for_every_path(bench, case, partial(_measure, bench.family, variant_of(case)))


def _measure(family: Family, variant: str) -> Outcome:
    from compat_harness.checks.processor import sources, trials

    body = {"state": trials.state, "saving": trials.saving}[variant]
    try:
        return body(sources.processor_for(family))
    except Exception as error:
        if not sources.is_for_lack_of_a_package(error):
            raise
        detail = "its processor needs a package that is not installed"
        return Outcome(Status.NOT_RUN, f"{detail}: {first_sentence(str(error))}")


CHECK = Check(
    "processor",
    _run,
    Use.PREPROCESSING,
    tasks=_MEDIA_TASKS,
    needs=(Prerequisite.PROCESSOR, Prerequisite.PILLOW, Prerequisite.SENTENCEPIECE),
    variants=("state", "saving"),
)
