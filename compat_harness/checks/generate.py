"""Checks that generating with the KV cache gives the scores of one full pass without it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from compat_harness.cells import Case, Outcome
from compat_harness.checks import Check, Use
from compat_harness.measure.comparison import verdict
from compat_harness.models.tasks import DECODERS, ENCODER_DECODERS
from compat_harness.models.tasks.encoder_decoder import EncoderDecoder
from compat_harness.models.tasks.text import LENGTH

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench

# Tiny checkpoints have a sliding window of 8: one prompt grows past it, and one starts past it.
_PROMPT_LENGTHS = (5, 14)


def _run(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    if isinstance(bench.task, EncoderDecoder):
        return _check_answer(bench, bench.task, case, model)
    return _check_continuations(bench, case, model)


def _check_continuations(bench: Bench, case: Case, model: Any) -> Outcome:
    """Have a decoder continue a short and a long prompt to the end of the fixed tokens."""
    from compat_harness.measure import generation

    inputs = bench.task.inputs(model, bench.device)
    full_pass = bench.task.outputs(model, inputs, cache=False)
    comparisons = []
    for prompt in _PROMPT_LENGTHS:
        subject = f"cached scores after a {prompt}-token prompt against a full pass"
        steps = LENGTH - prompt  # counted from the end, since an image may come before the text
        scores = generation.continuation_scores(model, inputs, steps)
        expected = full_pass[:, -steps - 1 : -1]  # position n scores token n + 1
        comparisons.append(bench.compare_outputs(subject, scores, expected, case.dtype))
    outcome = verdict(comparisons)

    # A real model's window is far longer than our rows, so the cell says what it did not cover.
    window = getattr(model.config, "sliding_window", None)
    if not bench.family.is_tiny and isinstance(window, int) and window >= LENGTH:
        return replace(outcome, detail=f"{outcome.detail}; window of {window} not reached")
    return outcome


def _check_answer(bench: Bench, task: EncoderDecoder, case: Case, model: Any) -> Outcome:
    """Have an encoder-decoder write a whole answer, from its start token on."""
    from compat_harness.measure import generation

    inputs = task.encoder_inputs(model, bench.device)
    answer = task.answer(model, bench.device)
    full_pass = bench.task.outputs(model, {**inputs, "decoder_input_ids": answer}, cache=False)
    scores = generation.answer_scores(model, inputs, answer)
    subject = "cached scores against a full pass"
    return verdict([bench.compare_outputs(subject, scores, full_pass[:, :-1], case.dtype)])


CHECK = Check(
    "generate",
    _run,
    Use.INFERENCE,
    symptom="generation with a cache differs from a full pass",
    tasks=(*DECODERS, *ENCODER_DECODERS),
)
