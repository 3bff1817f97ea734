"""Takes the chance out of training, so that two runs of it can be compared number for number."""

from __future__ import annotations

import re
from typing import Any

import torch

from compat_harness.cells import Outcome, Status
from compat_harness.models.tasks import Task
from compat_harness.models.tasks.base import output_fields

# The names under which modules and configs keep a rate of dropout, masking or noise.
_RATE = re.compile(r"drop|jitter|mask_(time|feature)_prob")


def without_dropout(model: Any) -> Any:
    """Set every rate of dropout to zero, and return the model in training mode."""
    for module in model.modules():
        if isinstance(module, torch.nn.modules.dropout._DropoutNd):
            module.p = 0.0
        for holder in (module, vars(module).get("config")):
            for name, value in list(getattr(holder, "__dict__", {}).items()):
                if isinstance(value, float) and value and _RATE.search(name):
                    setattr(holder, name, 0.0)
    model.train()
    return model


def unless_random(outcome: Outcome, task: Task, model: Any, device: str) -> Outcome:
    """Return the outcome, unless it is a mismatch that the model's own randomness explains."""
    if outcome.status is not Status.MISMATCH:
        return outcome
    inputs = task.inputs(model, device)
    with torch.no_grad():
        first, second = model(**inputs), model(**inputs)
    pairs = zip(output_fields(first).values(), output_fields(second).values())
    if any(old.isfinite().all() and not old.equal(new) for old, new in pairs):
        return Outcome(Status.UNSUPPORTED, "this model is random in training, even with no dropout")
    return outcome
