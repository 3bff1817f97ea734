"""Defines the `generated` stage: greedy and beam search from the first release's inputs.

Rounding can tip a choice between two tokens that score alike, and all that follows then differs.
So each step's scores are recorded, and a parting at such a tie is no change.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Mapping, Sequence

import torch
import transformers

from compat_harness.diffing.closeness import TOLERANCE, as_share
from compat_harness.diffing.outputs import for_model
from compat_harness.diffing.probes import Probe
from compat_harness.diffing.text import list_difference

NEW_TOKENS = 12
_BUILT_IN_PROMPTS = 2
_GREEDY = {"do_sample": False, "num_beams": 1, "max_new_tokens": NEW_TOKENS}
_BEAMS = {"do_sample": False, "num_beams": 3, "max_new_tokens": NEW_TOKENS // 2}
_IN_A_CONFIG = "in_a_config"  # marks the call whose settings go in a `GenerationConfig`


@dataclass(frozen=True)
class Step:
    """What a search had before it at one step. Each list has an entry for each beam."""

    rows: list[tuple[int, ...]]  # the tokens so far
    totals: list[float]  # the sum of their scores
    best: list[list[float]]  # the two highest scores for the next token
    scale: float  # the largest finite score


@dataclass(frozen=True)
class Generation:
    """What one call of `generate` did."""

    tokens: list[list[int]]
    steps: list[Step]
    sampled: bool


class _Watcher:
    """A logits processor that changes nothing, and records each step."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._last: dict[tuple[int, ...], tuple[float, Any]] = {}

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        rows = [tuple(row) for row in input_ids.tolist()]
        totals = [self._total(row) for row in rows]
        finite = scores.float().nan_to_num(0, 0, 0)
        best = scores.float().topk(2).values.nan_to_num(0, 0, 0).tolist()
        self.steps.append(Step(rows, totals, best, float(finite.abs().max()) or 1.0))
        self._last = dict(zip(rows, zip(totals, finite)))
        return scores

    def _total(self, row: tuple[int, ...]) -> float:
        if row[:-1] not in self._last:
            return 0.0
        total, scores = self._last[row[:-1]]
        return total + float(scores[row[-1]])


def generate_probes(inputs: Sequence[Probe], *, every_input: bool) -> list[Probe]:
    """Return greedy searches, a beam search, and a call that asks for no sampling in a config."""
    if not inputs:
        return []
    chosen = inputs if every_input else inputs[:_BUILT_IN_PROMPTS]
    first = inputs[0]
    in_config = {"do_sample": False, "max_new_tokens": 1, _IN_A_CONFIG: True}
    return [
        *(replace(probe, given=(probe.given, _GREEDY)) for probe in chosen),
        Probe(f"{first.label}, with 3 beams", (first.given, _BEAMS)),
        Probe("GenerationConfig(do_sample=False)", (first.given, in_config)),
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
    moved = None
    for number, (old, new) in enumerate(zip(before.steps, after.steps), start=1):
        if old.rows != new.rows:
            if not moved and _gap(sorted(old.totals), sorted(new.totals), old) <= TOLERANCE:
                return None  # other tokens were chosen, with the same scores
            break
        size = max(_gap(*pair, old) for pair in zip(old.best, new.best))
        if size > TOLERANCE and not moved:
            moved = f"the scores of step {number} moved by {as_share(size)}"

    if before.tokens == after.tokens:
        return moved if scores else None
    if not moved and _ends_in_a_tie(before, after):
        return None
    return f"tokens {list_difference(before.tokens, after.tokens)}"


def _gap(old: Sequence[float], new: Sequence[float], step: Step) -> float:
    return max(abs(first - second) for first, second in zip(old, new)) / step.scale


def _ends_in_a_tie(before: Generation, after: Generation) -> bool:
    """Say whether the last step that both took was a tie, which no later step can show."""
    shared = min(len(before.steps), len(after.steps))
    if not shared or before.steps[shared - 1].rows != after.steps[shared - 1].rows:
        return False
    step = before.steps[shared - 1]
    return any(first - second <= TOLERANCE * step.scale for first, second in step.best)
