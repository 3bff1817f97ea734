"""Checks that positions in the thousands stay distinct under bfloat16 autocast.

From 4,096 on, bfloat16 has only every 32nd whole number. If autocast reaches the code that turns
positions into rotary angles, neighbouring tokens get the same angle, and long contexts go bad.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from compat_harness.cells import Case, Outcome, Status
from compat_harness.checks import Check, Use
from compat_harness.measure.comparison import Distance, verdict
from compat_harness.models.tasks.text import LENGTH, CausalDecoder

if TYPE_CHECKING:
    from torch import Tensor

    from compat_harness.measure.bench import Bench

_FAR = 4096
_NOISE_MULTIPLE = 3  # of what autocast costs at the first positions, which bfloat16 holds exactly


def _run(bench: Bench, case: Case) -> Outcome:
    """Compare what autocast changes at far positions with what it changes at near ones."""
    import torch

    model = bench.load(case)
    reason = _why_it_cannot_be_asked(model, case, bench.device)
    if reason:
        return Outcome(Status.UNSUPPORTED, reason)

    def logits_from(start: int, *, autocast: bool) -> Tensor:
        inputs = bench.task.inputs(model, bench.device)
        positions = torch.arange(start, start + LENGTH, device=bench.device).expand(2, -1)
        with torch.autocast(torch.device(bench.device).type, torch.bfloat16, enabled=autocast):
            return bench.task.outputs(model, {**inputs, "position_ids": positions}, cache=False)

    # The median, since in a model with experts rounding sends a few tokens to another one.
    near, far = (
        float(
            (logits_from(start, autocast=True) - logits_from(start, autocast=False)).abs().median()
        )
        for start in (0, _FAR)
    )
    subject = f"typical logit under autocast, from position {_FAR}, against one without"
    is_finite = math.isfinite(near + far)
    return verdict([Distance(subject, far if is_finite else math.inf, _NOISE_MULTIPLE * near)])


def _why_it_cannot_be_asked(model: Any, case: Case, device: str) -> str | None:
    import torch

    from compat_harness import adapters

    if case.dtype != "float32":
        return "autocast is checked on float32 weights"
    if device != "cpu" and not torch.cuda.is_bf16_supported():
        return "this GPU has no bfloat16"
    if not adapters.takes_any_position(model):
        return "this model does not compute rotary angles from the positions that it is given"
    return None


CHECK = Check(
    "autocast", _run, Use.TRAINING, symptom="autocast blurs far positions", tasks=(CausalDecoder,)
)
