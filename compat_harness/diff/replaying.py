"""Replays a record under the second release: here the tokenizer and the processor.

When a stage differs, each remedy that might restore it is tried. One that does is reported, and
stays in force for the later stages, so that they do not report the same change again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Callable, Mapping, Sequence

import torch

from compat_harness.diff import processing, text
from compat_harness.diff.loading import PROCESSOR, TOKENIZER, Preprocessing
from compat_harness.diff.model_replay import ModelReplay
from compat_harness.diff.probes import (
    Differ,
    Probe,
    Raised,
    as_arguments,
    attempt,
    judge,
    restores,
)
from compat_harness.diff.protocol import (
    Channel,
    DiffJob,
    Event,
    Stage,
    StageResult,
    StageStatus,
    Workaround,
)
from compat_harness.diff.recording import Record


def _either_way(*names: str) -> list[dict[str, Any]]:
    return [{name: value} for name in names for value in (False, True)]


_TOKENIZER_SWITCHES = ("add_bos_token", "add_eos_token", "add_prefix_space", "legacy", "use_fast")
# From 5.0 this is saved as a list, where older releases expect a mapping.
_NO_EXTRA_TOKENS: dict[str, Any] = {"extra_special_tokens": {}}
_NO_TOKEN_TYPES = {"model_input_names": ["input_ids", "attention_mask"]}
_CLEAN_UP_BPE = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"
_REMEDIES = {
    Stage.TOKENS: [
        *(Preprocessing("", calling=switch) for switch in _either_way("return_token_type_ids")),
        Preprocessing("", _NO_EXTRA_TOKENS),
        *(Preprocessing("", {"padding_side": side}) for side in ("left", "right")),
        *(Preprocessing("", switch) for switch in _either_way(*_TOKENIZER_SWITCHES)),
        Preprocessing("PreTrainedTokenizerFast"),  # it takes tokenizer.json as it is
        Preprocessing("PreTrainedTokenizerFast", _NO_EXTRA_TOKENS),
        Preprocessing("PreTrainedTokenizerFast", {**_NO_EXTRA_TOKENS, **_NO_TOKEN_TYPES}),
    ],
    Stage.DECODED: [
        *(
            Preprocessing("", calling=switch)
            for switch in _either_way("clean_up_tokenization_spaces")
        ),
        *(
            Preprocessing("", calling=switch)
            for switch in _either_way("spaces_between_special_tokens")
        ),
        Preprocessing("", {"use_fast": False}),
        Preprocessing("", {_CLEAN_UP_BPE: True}),
        Preprocessing("PreTrainedTokenizerFast"),
    ],
    Stage.PROCESSOR: [
        Preprocessing("", {"backend": "pil"}),  # later 5.x releases prefer this to `use_fast`
        *(Preprocessing("", switch) for switch in _either_way("use_fast")),
        Preprocessing("", _NO_EXTRA_TOKENS),
    ],
}
_CALLS = {Stage.TOKENS: "the tokenizer's call", Stage.DECODED: "decode()"}


def run(job: DiffJob, channel: Channel) -> None:
    """Report a result for each stage that the record has."""
    record: Record = torch.load(job.record, weights_only=False)  # our own file, of this run
    for stage, reason in record.gaps.items():
        channel.report(StageResult(stage, StageStatus.NOT_RUN, reason))
    unrecorded = set(Stage) - {*record.probes, *record.gaps, Stage.DEFAULTS, Stage.SAVED}
    for stage in unrecorded:
        channel.report(StageResult(stage, StageStatus.NOT_APPLICABLE))

    channel.send(Event.PROGRESS, "loading")
    tokenizer = _Preprocessor("tokenizer", TOKENIZER, job, record, channel)
    processor = _Preprocessor("processor", PROCESSOR, job, record, channel)
    tokens_differ = tokenizer.replay(Stage.TOKENS, text.encode, text.token_difference)
    tokenizer.replay(Stage.DECODED, text.decode, text.text_difference)
    ignored = processing.TEXT_KEYS if tokens_differ else ()
    processor.replay(Stage.PROCESSOR, processing.process, partial(processing.difference, ignored))
    owner = processor if record.chat_is_processors else tokenizer
    owner.replay(Stage.CHAT, text.render, text.text_difference)
    has_template = text.has_template(tokenizer.loaded) or text.has_template(processor.loaded)
    if has_template and Stage.CHAT in unrecorded:
        channel.report(StageResult(Stage.CHAT, StageStatus.CHANGED, "it now finds a chat template"))
    if Stage.OUTPUTS in record.probes:
        _adopt_new_layout(record, processor.loaded)
        ModelReplay(job, record, channel).run()


def _adopt_new_layout(record: Record, processor: Any) -> None:
    """Give the model its own processor's tensors, wherever those are laid out in another way.

    A model and its processor change such a layout together, so the recorded tensors would fail
    where no user's do.
    """
    for made in record.probes.get(Stage.PROCESSOR, ()):
        now = attempt(processing.process, processor, {}, made.given)
        if not made.worked or isinstance(now, Raised):
            continue
        if not processing.has_other_layout(made.seen, now):
            continue
        passes, searches = record.probes[Stage.OUTPUTS], record.probes.get(Stage.GENERATED, ())
        calls = [probe.given.arguments for probe in passes if probe.source == made.label]
        calls += [probe.given[0] for probe in searches if probe.source == made.label]
        old_names = list(made.seen)  # taken first, as one of the calls may be this very dict
        for arguments in calls:
            for name in old_names:
                arguments.pop(name, None)
            arguments.update(now)


class _Preprocessor:
    """A tokenizer or a processor, which is loaded when its first stage is replayed."""

    def __init__(
        self, name: str, usage: Preprocessing, job: DiffJob, record: Record, channel: Channel
    ) -> None:
        self._name = name
        self._usage = usage
        self._job = job
        self._record = record
        self._channel = channel
        self._agreeing: list[_StageReplay] = []  # the stages that agree, which no remedy may break
        self.loaded: Any = None

    def replay(self, stage: Stage, use: Callable[..., Any], differ: Differ) -> bool:
        """Report one stage, if it was recorded, and say whether it changed."""
        probes = self._record.probes.get(stage)
        if probes is None:
            return False
        if isinstance(self.loaded, Raised):  # an earlier stage has reported it
            detail = f"the {self._name} does not load"
            self._channel.report(StageResult(stage, StageStatus.NOT_RUN, detail))
            return False
        if self.loaded is None:
            self.loaded = attempt(self._usage.load, self._job)
        if isinstance(self.loaded, Raised):
            result = self.loaded.as_result(stage, f"loading the {self._name}")
        else:
            result = judge(stage, probes, partial(use, self.loaded, {}), differ)
        check = _StageReplay(probes, use, differ)
        if result.verdict is StageStatus.CHANGED:
            result = replace(result, fixes=self._find_fix(stage, check))
        elif result.verdict is StageStatus.SAME:
            self._agreeing.append(check)
        self._channel.report(result)
        return result.verdict is StageStatus.CHANGED

    def _find_fix(self, stage: Stage, check: _StageReplay) -> tuple[Workaround, ...]:
        """Return the first remedy that restores the stage, if one does, and keep it in force."""
        self._channel.send(Event.PROGRESS, f"looking for a fix for {stage.value}")
        for remedy in _REMEDIES.get(stage, ()):
            if remedy.calling:
                if check.holds(self.loaded, remedy.calling):
                    return (Workaround(as_arguments(remedy.calling), _CALLS[stage]),)
                continue
            usage = Preprocessing(
                remedy.loader or self._usage.loader, {**self._usage.loading, **remedy.loading}
            )
            try:
                loaded = usage.load(self._job)
            except Exception:  # most remedies suit only some releases
                continue
            if all(wanted.holds(loaded, {}) for wanted in (check, *self._agreeing)):
                self._usage, self.loaded = usage, loaded
                self._agreeing.append(check)
                return (_as_fix(remedy, usage),)
        return ()


@dataclass(frozen=True)
class _StageReplay:
    """All that it takes to replay one stage."""

    probes: Sequence[Probe]
    use: Callable[..., Any]
    differ: Differ

    def holds(self, part: Any, extra: Mapping[str, Any]) -> bool:
        """Say whether a tokenizer or processor, called with `extra`, gives what was recorded."""
        return restores(self.probes, lambda: partial(self.use, part, extra), self.differ)


def _as_fix(remedy: Preprocessing, usage: Preprocessing) -> Workaround:
    if not remedy.loader:
        return Workaround(as_arguments(remedy.loading), f"{usage.loader}.from_pretrained()")
    arguments = filter(None, ["...", as_arguments(usage.loading)])
    return Workaround(f"{remedy.loader}.from_pretrained({', '.join(arguments)})")
