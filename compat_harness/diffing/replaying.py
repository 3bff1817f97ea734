"""Replays a record under the second release: here the tokenizer and the processor.

When a stage differs, each *remedy* that might restore it is tried. One that does is reported, and
stays in force for the later stages, so that they do not report the same change again.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Callable, Sequence

import torch

from compat_harness.diffing import processing, text
from compat_harness.diffing.loading import PROCESSOR, TOKENIZER, Way
from compat_harness.diffing.model_replay import ModelReplay
from compat_harness.diffing.probes import Differ, Failure, as_arguments, attempt, judge, restores
from compat_harness.diffing.protocol import Channel, DiffJob, Event, Finding, Stage, Verdict
from compat_harness.diffing.recording import Record


def _either_way(*names: str) -> list[dict[str, Any]]:
    return [{name: value} for name in names for value in (False, True)]


_TOKENIZER_SWITCHES = ("add_bos_token", "add_eos_token", "add_prefix_space", "legacy", "use_fast")
_REMEDIES = {
    Stage.TOKENS: [
        *(Way("", calling=switch) for switch in _either_way("return_token_type_ids")),
        *(Way("", {"padding_side": side}) for side in ("left", "right")),
        *(Way("", switch) for switch in _either_way(*_TOKENIZER_SWITCHES)),
        Way("PreTrainedTokenizerFast"),  # it takes tokenizer.json as it is
    ],
    Stage.DECODED: [
        *(Way("", calling=switch) for switch in _either_way("clean_up_tokenization_spaces")),
        *(Way("", calling=switch) for switch in _either_way("spaces_between_special_tokens")),
        Way("", {"use_fast": False}),
        Way("PreTrainedTokenizerFast"),
    ],
    Stage.PROCESSOR: [Way("", switch) for switch in _either_way("use_fast")],
}
_CALLS = {Stage.TOKENS: "the tokenizer's call", Stage.DECODED: "decode()"}


def run(job: DiffJob, channel: Channel) -> None:
    """Report a finding for each stage that the record has."""
    record: Record = torch.load(job.record, weights_only=False)  # our own file, of this run
    for stage, reason in record.gaps.items():
        channel.report(Finding(stage, Verdict.NOT_RUN, reason))
    for stage in set(Stage) - {*record.probes, *record.gaps, Stage.DEFAULTS, Stage.SAVED}:
        channel.report(Finding(stage, Verdict.NOT_APPLICABLE))

    channel.send(Event.PROGRESS, "loading")
    tokenizer = _Part("tokenizer", TOKENIZER, job, record, channel)
    processor = _Part("processor", PROCESSOR, job, record, channel)
    tokens_differ = tokenizer.replay(Stage.TOKENS, text.encode, text.token_difference)
    tokenizer.replay(Stage.DECODED, text.decode, text.text_difference)
    ignored = processing.TEXT_KEYS if tokens_differ else ()
    processor.replay(Stage.PROCESSOR, processing.process, partial(processing.difference, ignored))
    owner = processor if record.chat_is_processors else tokenizer
    owner.replay(Stage.CHAT, text.render, text.text_difference)
    if Stage.OUTPUTS in record.probes:
        ModelReplay(job, record, channel).run()


class _Part:
    """A tokenizer or a processor, which is loaded when its first stage is replayed."""

    def __init__(self, name: str, way: Way, job: DiffJob, record: Record, channel: Channel) -> None:
        self._name = name
        self._way = way
        self._job = job
        self._record = record
        self._channel = channel
        self._loaded: Any = None

    def replay(self, stage: Stage, use: Callable[..., Any], differ: Differ) -> bool:
        """Report one stage, if it was recorded, and say whether it changed."""
        probes = self._record.probes.get(stage)
        if probes is None:
            return False
        if isinstance(self._loaded, Failure):  # an earlier stage has reported it
            detail = f"the {self._name} does not load"
            self._channel.report(Finding(stage, Verdict.NOT_RUN, detail))
            return False
        if self._loaded is None:
            self._loaded = attempt(self._way.load, self._job)
        if isinstance(self._loaded, Failure):
            finding = self._loaded.as_finding(stage, f"loading the {self._name}")
        else:
            finding = judge(stage, probes, partial(use, self._loaded, {}), differ)
        if finding.verdict is Verdict.CHANGED:
            finding = self._with_fix(finding, _REMEDIES.get(stage, ()), use, differ)
        self._channel.report(finding)
        return finding.verdict is Verdict.CHANGED

    def _with_fix(
        self, finding: Finding, remedies: Sequence[Way], use: Callable[..., Any], differ: Differ
    ) -> Finding:
        """Add the first remedy that restores the stage, and keep it in force."""
        self._channel.send(Event.PROGRESS, f"looking for a fix for {finding.stage.value}")

        def prepare(way: Way) -> Any:
            is_loaded = (way.loader, way.loading) == (self._way.loader, self._way.loading)
            return partial(use, self._loaded if is_loaded else way.load(self._job), way.calling)

        for remedy in remedies:
            loading = {**self._way.loading, **remedy.loading}
            way = Way(remedy.loader or self._way.loader, loading, remedy.calling)
            if not restores(self._record.probes[finding.stage], partial(prepare, way), differ):
                continue
            if remedy.calling:
                fix, call = as_arguments(remedy.calling), _CALLS[finding.stage]
                return replace(finding, fix=fix, fix_goes_to=call)
            self._way, self._loaded = way, way.load(self._job)
            if remedy.loader:
                return replace(finding, fix=f"{remedy.loader}.from_pretrained(...)")
            call = f"{way.loader}.from_pretrained()"
            return replace(finding, fix=as_arguments(remedy.loading), fix_goes_to=call)
        return finding
