"""Checks that no token sees those after it: changing later tokens leaves earlier logits alone.

A model that peeks ahead trains to a very low loss, and then generates nonsense. If every attention
path peeks alike, no comparison between them shows it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from compat_harness.cells import Case, Outcome
from compat_harness.checks import Check
from compat_harness.measure.comparison import verdict
from compat_harness.tasks import CAUSAL_DECODER, ENCODER_DECODER
from compat_harness.tasks.text import LENGTH

if TYPE_CHECKING:
    from torch import Tensor

    from compat_harness.measure.bench import Bench

_KEPT = LENGTH // 2  # tokens at the start of each row that stay as they are


def _run(bench: Bench, case: Case) -> Outcome:
    """Make each of the task's calls twice, since masked and unmasked calls run other code."""
    task, model = bench.task, bench.load(case)
    # An encoder may see all its tokens. It is the decoder behind it that must not.
    causal_input = "decoder_input_ids" if task is ENCODER_DECODER else "input_ids"
    comparisons = []
    for call in task.equivalent_calls(model, bench.device):
        tokens = call.inputs["input_ids"]
        before = task.outputs(model, {**call.inputs, causal_input: tokens}, cache=call.cache)
        changed = {**call.inputs, causal_input: _with_other_ending(tokens)}
        after = task.outputs(model, changed, cache=call.cache)
        subject = f"earlier {task.output_name} with {call.label} when later tokens change"
        comparisons.append(
            bench.compare_outputs(subject, after[:, :_KEPT], before[:, :_KEPT], case.dtype)
        )
    return verdict(comparisons)


def _with_other_ending(tokens: Tensor) -> Tensor:
    """Return the two rows of tokens with their endings swapped."""
    changed = tokens.clone()
    changed[:, _KEPT:] = tokens.flip(0)[:, _KEPT:]
    return changed


CHECK = Check("causal", _run, tasks=(CAUSAL_DECODER, ENCODER_DECODER))
