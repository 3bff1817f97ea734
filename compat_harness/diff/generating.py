"""Defines the `generated` stage: greedy and beam search from the first release's inputs.

Rounding can tip a choice between two tokens that score alike, and all that follows then differs.
So each step's scores are recorded, and a parting at such a tie is no change.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Mapping, Sequence

import torch
import transformers

from compat_harness.diff.closeness import TOLERANCE, as_share
from compat_harness.diff.outputs import for_model
from compat_harness.diff.probes import Probe
from compat_harness.diff.text import list_difference

Rows = Sequence[Sequence[int]]

NEW_TOKENS = 8
_CANDIDATES = 8  # of each beam; more than a search with three beams can choose from
_GREEDY = {"do_sample": False, "num_beams": 1, "max_new_tokens": NEW_TOKENS}
_BEAMS = {"do_sample": False, "num_beams": 3, "max_new_tokens": NEW_TOKENS // 2}
_IN_A_CONFIG = "in_a_config"  # marks the call whose settings go in a `GenerationConfig`


@dataclass(frozen=True)
class DecodingStep:
    """What `generate` had before it as it chose one token."""

    rows: list[tuple[int, ...]]  # the tokens so far, for each beam
    best: dict[tuple[int, ...], list[float]]  # each row's two highest scores that are finite
    # The likeliest rows for the next step, each with the sum of its tokens' scores.
    candidates: dict[tuple[int, ...], float]
    scale: float  # the largest finite score


@dataclass(frozen=True)
class Generation:
    """What one call of `generate` did."""

    tokens: list[list[int]]
    steps: list[DecodingStep]
    sampled: bool


class _Watcher:
    """A logits processor that changes nothing, and records each step."""

    def __init__(self) -> None:
        self.steps: list[DecodingStep] = []

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        rows = [tuple(row) for row in input_ids.tolist()]
        totals = self.steps[-1].candidates if self.steps else {}
        top = scores.float().topk(min(_CANDIDATES, scores.shape[-1]))
        best, candidates = {}, {}
        for row, tokens, values in zip(rows, top.indices.tolist(), top.values.tolist()):
            allowed = {token: score for token, score in zip(tokens, values) if math.isfinite(score)}
            best[row] = list(allowed.values())[:2]
            for token, score in allowed.items():
                candidates[(*row, token)] = totals.get(row, 0.0) + score
        scale = float(scores.float().nan_to_num(0, 0, 0).abs().max()) or 1.0
        self.steps.append(DecodingStep(rows, best, candidates, scale))
        return scores


def generate_probes(inputs: Sequence[Probe], *, every_input: bool) -> list[Probe]:
    """Return greedy searches, a beam search, and a call that asks for no sampling in a config."""
    if not inputs:
        return []
    # Of the built-in inputs, the last is a conversation wherever the model has a template.
    chosen = inputs if every_input or len(inputs) == 1 else [inputs[0], inputs[-1]]
    first = inputs[0]
    in_config = {"do_sample": False, "max_new_tokens": 1, _IN_A_CONFIG: True}
    return [
        *(replace(probe, given=(probe.given, _GREEDY)) for probe in chosen),
        Probe(f"{first.label}, with 3 beams", (first.given, _BEAMS), source=first.source),
        Probe("GenerationConfig(do_sample=False)", (first.given, in_config), source=first.source),
    ]


def generate(
    model: Any, restored: Mapping[str, Any], given: tuple[dict[str, Any], dict[str, Any]]
) -> Generation:
    """Generate once. `restored` has the old values of the defaults that changed."""
    inputs, search = given
    settings = {**restored, **search}
    watcher = _Watcher()
    in_config = settings.pop(_IN_A_CONFIG, False)
    if in_config:
        settings = {"generation_config": transformers.GenerationConfig(**settings)}
    torch.manual_seed(0)
    unused = torch.get_rng_state()
    result = model.generate(
        **for_model(model, inputs),
        logits_processor=transformers.LogitsProcessorList([watcher]),
        **settings,
    )
    sampled = not torch.equal(unused, torch.get_rng_state())
    if in_config or sampled:  # drawn tokens need not be the same in another release
        return Generation([], [], sampled)
    tokens = result if torch.is_tensor(result) else result["sequences"]
    return Generation(tokens.tolist(), watcher.steps, sampled)


def difference(before: Generation, after: Generation, *, scores: bool = True) -> str | None:
    """Word the difference between two generations. With `scores`, equal tokens are not enough."""
    if before.sampled != after.sampled:
        return "now samples" if after.sampled else "no longer samples"
    steps = list(zip(before.steps, after.steps))
    # Scores can be compared only for as long as both searches have chosen the same tokens.
    shared = list(takewhile(lambda pair: sorted(pair[0].rows) == sorted(pair[1].rows), steps))
    moved = _moved_scores(shared)
    if before.tokens == after.tokens:
        return moved if scores else None
    if shared and not moved:
        last, _ = shared[-1]
        if len(shared) < len(steps):
            old, new = steps[len(shared)]
            choices: tuple[Rows, Rows] = (old.rows, new.rows)
        else:  # they part at the very end, or one of them then stops
            choices = (before.tokens, after.tokens)
        if _is_tie(last, *choices):
            return None
    return f"tokens {list_difference(before.tokens, after.tokens)}"


def _moved_scores(steps: Sequence[tuple[DecodingStep, DecodingStep]]) -> str | None:
    """Word the first step whose scores differ by more than rounding."""
    for number, (old, new) in enumerate(steps, start=1):
        if any(len(old.best[row]) != len(new.best[row]) for row in old.rows):
            return f"step {number} forces a token on one side only"
        size = max(_gap(old.best[row], new.best[row], old) for row in old.rows)
        if size > TOLERANCE:
            return f"the scores of step {number} moved by {as_share(size)}"
    return None


def _gap(old: Sequence[float], new: Sequence[float], step: DecodingStep) -> float:
    return max((abs(first - second) for first, second in zip(old, new)), default=0.0) / step.scale


def _is_tie(step: DecodingStep, old: Rows, new: Rows) -> bool:
    """Say whether two other choices were both open at this step, and scored alike."""
    length = len(step.rows[0]) + 1
    choices = [sorted(tuple(row[:length]) for row in rows) for rows in (old, new)]
    if choices[0] == choices[1]:  # so the choice does not explain why the searches part
        return False
    if not all(row in step.candidates for rows in choices for row in rows):
        return False
    old_totals, new_totals = (sorted(step.candidates[row] for row in rows) for rows in choices)
    return _gap(old_totals, new_totals, step) <= TOLERANCE
