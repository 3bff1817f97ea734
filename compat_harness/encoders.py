"""The checks that take another form for a model with an encoder, which pads on the right."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from compat_harness import passes
from compat_harness.bench import Bench
from compat_harness.cells import Case, Outcome
from compat_harness.families import SEQ2SEQ
from compat_harness.tolerance import verdict

_KEPT = 17


def _answer(model: Any, tokens: Tensor) -> Tensor:
    """What the decoder is given."""
    answer = tokens.flip(1).clone()
    answer[:, 0] = model.config.decoder_start_token_id
    return answer


def generate(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    tokens = passes.probe_tokens(model, bench.device)
    inputs, answer = {"attention_mask": torch.ones_like(tokens)}, _answer(model, tokens)
    full = passes.logits(model, tokens, decoder_input_ids=answer, use_cache=False, **inputs)
    scores = passes.dictated(model, answer, 1, input_ids=tokens, **inputs)
    subject = "cached scores against a full pass"
    return verdict([bench.compare_logits(subject, scores, full[:, :-1], case.dtype)])


def padding(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    tokens = passes.probe_tokens(model, bench.device).clone()
    answer = _answer(model, tokens)[:, :5] if bench.family.kind == SEQ2SEQ else None
    mask = torch.ones_like(tokens)
    tokens[1, _KEPT:] = mask[1, _KEPT:] = 0

    def results(rows: slice, length: int) -> dict[str, Tensor]:
        given, inputs = tokens[rows, :length], {"attention_mask": mask[rows, :length]}
        if answer is None:
            return {"logits": passes.logits(model, given, **inputs)}
        return {
            "logits": passes.logits(model, given, decoder_input_ids=answer[rows], **inputs),
            "generated scores": passes.dictated(model, answer[rows], 1, input_ids=given, **inputs),
        }

    batch = results(slice(0, 2), passes.LENGTH)
    return verdict(
        bench.compare_logits(
            f"{what} in a right-padded batch against the row alone",
            batch[what][row, : alone.shape[1]],
            alone[0],
            case.dtype,
        )
        for row, length in enumerate((passes.LENGTH, _KEPT))
        for what, alone in results(slice(row, row + 1), length).items()
    )
