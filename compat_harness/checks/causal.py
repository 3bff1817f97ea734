"""Checks that no token sees those after it: changing later tokens leaves earlier logits alone.

A model that peeks ahead trains to a very low loss, and then generates nonsense. If every attention
path peeks alike, no comparison between them shows it.

The *bench* loads the model as the *case* asks, with its attention path and dtype, and compares
within that dtype's tolerance. The model's *task* supplies its inputs and reads its outputs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from compat_harness.cells import Case, Outcome
from compat_harness.checks import Check
from compat_harness.measure.comparison import verdict
from compat_harness.tasks import DECODERS, ENCODER_DECODERS
from compat_harness.tasks.text import LENGTH

if TYPE_CHECKING:
    from torch import Tensor

    from compat_harness.measure.bench import Bench

_CHANGED = LENGTH // 2  # tokens at the end of each row


def _run(bench: Bench, case: Case) -> Outcome:
    """Make each of the task's calls twice, since masked and unmasked calls run other code."""
    task, model = bench.task, bench.load(case)
    comparisons = []
    for call in task.equivalent_calls(model, bench.device):
        # An encoder may see all its input. It is the decoder behind it that must not.
        name = "decoder_input_ids" if "decoder_input_ids" in call.inputs else "input_ids"
        before = task.outputs(model, call.inputs, cache=call.cache)
        changed = {**call.inputs, name: _with_other_ending(call.inputs[name])}
        after = task.outputs(model, changed, cache=call.cache)
        subject = f"earlier {task.output_name} with {call.label} when later tokens change"
        comparisons.append(
            bench.compare_outputs(subject, after[:, :-_CHANGED], before[:, :-_CHANGED], case.dtype)
        )
    return verdict(comparisons)


def _with_other_ending(tokens: Tensor) -> Tensor:
    """Return the two rows of tokens with their endings swapped."""
    changed = tokens.clone()
    changed[:, -_CHANGED:] = tokens.flip(0)[:, -_CHANGED:]
    return changed


CHECK = Check("causal", _run, tasks=(*DECODERS, *ENCODER_DECODERS))
