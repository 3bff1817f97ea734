"""Gives the variants of the `decoding` check one view of decoders and of encoder-decoders."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from compat_harness import adapters, checks
from compat_harness.cells import Case, Outcome, Status
from compat_harness.measure import generation
from compat_harness.measure.bench import Bench
from compat_harness.measure.comparison import verdict
from compat_harness.models.tasks.base import Inputs, unmasked
from compat_harness.models.tasks.encoder_decoder import EncoderDecoder
from compat_harness.models.tasks.text import LENGTH


class Conversation:
    """A fresh model with a prompt, and an answer that it can be made to give.

    A decoder's prompt is the start of the fixed tokens. An encoder-decoder's is all that its
    encoder reads.
    """

    def __init__(self, bench: Bench, case: Case, prompt_length: int, answer_length: int) -> None:
        self.bench, self.case = bench, case
        self.model = bench.load(case)
        task = bench.task
        self.has_encoder = isinstance(task, EncoderDecoder)
        if isinstance(task, EncoderDecoder):
            self.prompt = task.encoder_inputs(self.model, bench.device)
            whole = task.answer(self.model, bench.device)
            self.opening, self.answer = whole[:, :1], whole[:, 1 : 1 + answer_length]
        else:
            usual = task.inputs(self.model, bench.device)
            # Counted from the end, since an image may come before the text.
            self.prompt = generation.without_last(usual, LENGTH - prompt_length)
            self.opening = self.prompt["input_ids"]  # what `generate` returns before the answer
            self.answer = usual["input_ids"][:, self.opening.shape[1] :][:, :answer_length]

    def generate(self, **arguments: Any) -> Any:
        """Call `generate` on the prompt, with these further arguments."""
        return adapters.plain_generate(self.model)(**self.prompt, **arguments)

    def followed_by(self, answer: Tensor) -> Inputs:
        """Return the inputs of a forward pass over the prompt and an answer."""
        tokens = torch.cat([self.opening, answer], dim=1)
        if self.has_encoder:
            return {**self.prompt, "decoder_input_ids": tokens}
        usual = self.bench.task.inputs(self.model, self.bench.device)
        surplus = usual["input_ids"].shape[1] - tokens.shape[1]
        return {**generation.without_last(usual, surplus), "input_ids": tokens}

    def full_pass(self, answer: Tensor) -> Tensor:
        """Return the logits for each token of an answer, from one pass with no cache."""
        with torch.no_grad():
            output = self.bench.task.raw_output(self.model, self.followed_by(answer), cache=False)
        return output.logits[:, -answer.shape[1] - 1 : -1].float().cpu()

    def judge(self, subject: str, scores: Tensor) -> Outcome:
        """Compare the scores of the answer's last steps with those of a full pass.

        If plain cached decoding is wrong in just the same way, that is for `generate` to report.
        """
        steps = scores.shape[1]
        expected = unmasked(self.full_pass(self.answer))[:, -steps:]
        outcome = self._compare(f"{subject} against a full pass", scores, expected)
        if outcome.status is Status.PASS:
            return outcome
        model = self.bench.load(self.case)
        plain = generation.dictated_scores(model, self.prompt, self.answer)[:, -steps:]
        alike = self._compare(f"{subject} against plain cached ones", scores, plain)
        if alike.status is Status.PASS and self._is_reported_by_generate():
            return replace(alike, detail=f"{alike.detail}; both are wrong, as generate reports")
        return outcome

    def _is_reported_by_generate(self) -> bool:
        return checks.named("generate").body(self.bench, self.case).status.is_red

    def _compare(self, subject: str, actual: Tensor, expected: Tensor) -> Outcome:
        return verdict([self.bench.compare_outputs(subject, actual, expected, self.case.dtype)])
