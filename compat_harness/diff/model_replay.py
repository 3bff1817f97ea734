"""Replays the stages of the model itself: `defaults`, `outputs` and `generated`.

The model is first loaded with no arguments, to see the defaults. It is then given the first
release's attention path and generation settings, so that a changed default is reported only once.
Passes are compared in float32, where rounding is too small to hide a fault.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Iterator, Sequence

from compat_harness.adapters import settings_of
from compat_harness.diff import closeness, generating, outputs
from compat_harness.diff.defaults import ConfigChange, Defaults, config_changes
from compat_harness.diff.loading import ATTENTION, DTYPE, FULL_PRECISION, ModelSlot, attention_of
from compat_harness.diff.probes import (
    Observe,
    Probe,
    Raised,
    as_arguments,
    attempt,
    judge,
    record,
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
from compat_harness.diff.recording import Record, save_copy

_LOADING = "from_pretrained()"
_MOST_KEYS_TRIED = 3  # each try loads the model again


class ModelReplay:
    """The comparison of the model under this release with its record."""

    def __init__(self, job: DiffJob, recorded: Record, channel: Channel) -> None:
        assert recorded.defaults is not None
        self._job = job
        self._record = recorded
        self._channel = channel
        self._before = recorded.defaults
        self._passes = recorded.probes[Stage.OUTPUTS]
        self._slot = ModelSlot(job, recorded.absent)
        self._settings: dict[str, Any] = {}  # what the model is loaded with, apart from its dtype

    def run(self) -> None:
        """Report the three stages."""
        # A saved copy's dtype is the one that we gave it, which says nothing of the release.
        failure = attempt(self._slot.load, {DTYPE: FULL_PRECISION} if self._job.reads_saved else {})
        if failure:
            return self._report_unloadable(failure, "loading the model")
        self._channel.send(Event.PROGRESS, "running the model")
        now = Defaults.of(self._slot.model)
        by_default = self._passes_by_default(now)
        self._restore_attention(now)
        rounded = self._judge_half_precision()
        failure = attempt(self._load, FULL_PRECISION)
        if failure:
            return self._report_unloadable(failure, "loading the model in float32")
        effect = self._effect_of_defaults(by_default)
        save_copy(self._job, self._slot.model, self._channel)

        passes = self._judge_outputs()
        passes_differ = passes.verdict is StageStatus.CHANGED and not passes.fixes
        self._channel.report(rounded if rounded and passes.verdict is StageStatus.SAME else passes)
        searches_agree = self._replay_searches(now, passes_differ=passes_differ)
        return self._channel.report(self._judge_defaults(now, effect, searches_agree))

    def _load(self, dtype: Any, **more: Any) -> None:
        self._slot.load({**self._settings, DTYPE: dtype, **more})

    def _forward(self, given: outputs.ForwardInputs) -> outputs.Pass:
        # Nothing but the slot may hold the model, or two would be in memory during a reload.
        return outputs.forward(self._slot.model, given)

    def _report_unloadable(self, failure: Raised, action: str) -> None:
        self._channel.report(failure.as_result(Stage.OUTPUTS, action))
        for stage in {Stage.DEFAULTS, *self._record.probes} & {Stage.DEFAULTS, Stage.GENERATED}:
            self._channel.report(StageResult(stage, StageStatus.NOT_RUN, "the model does not load"))

    def _loading_changes(self, now: Defaults) -> list[str]:
        changes = []
        if now.dtype != self._before.dtype and not self._job.reads_saved:
            changes.append(f"dtype {_name_of(self._before.dtype)} -> {_name_of(now.dtype)}")
        if now.attention != self._before.attention:
            changes.append(f"attention {self._before.attention} -> {now.attention}")
        return changes

    def _restore_attention(self, now: Defaults) -> None:
        """Ask for the first release's attention path from here on, if this release has it."""
        if now.attention == self._before.attention:
            return
        wanted = {ATTENTION: self._before.attention}
        failure = attempt(self._slot.load, {DTYPE: self._before.dtype, **wanted})
        if not failure and attention_of(self._slot.model) == self._before.attention:
            self._settings.update(wanted)

    def _passes_by_default(self, now: Defaults) -> list[Probe]:
        """Run the model as it loads with no arguments, if that is now another way."""
        usable = [probe for probe in self._passes if probe.worked]
        # With 16 bits on the old side, float32 is not what the user had either.
        if not self._loading_changes(now) or self._record.half_precision:
            return []
        # Another dtype shows in any pass, but a path may differ only in long or padded ones.
        return record(usable if now.dtype == self._before.dtype else usable[:1], self._forward)

    def _effect_of_defaults(self, by_default: Sequence[Probe]) -> str:
        """Word what the new defaults do to the passes, beside those in float32 on the old path."""
        for probe in by_default:
            restored = attempt(self._forward, probe.given)
            if isinstance(restored, Raised):
                return ""
            if not probe.worked:
                return f", so {probe.label} fails: {probe.seen.message}"
            effect = closeness.difference(restored.outputs, probe.seen.outputs)
            if effect:
                where = "" if probe is by_default[0] else f" in {probe.label}"
                return f", so {effect}{where}"
        return ", which moves the outputs by no more than rounding" if by_default else ""

    def _judge_defaults(self, now: Defaults, effect: str, searches_agree: bool) -> StageResult:
        """Return the result for the defaults, with those arguments that were seen to work."""
        loading = self._loading_changes(now)
        lost = self._before.generation_lost_in(now)
        changes = [" and ".join(loading) + effect] if loading else []
        changes += [f"{name} {old!r} -> {now.generation.get(name)!r}" for name, old in lost.items()]
        if not changes:
            return StageResult(Stage.DEFAULTS, StageStatus.SAME)

        arguments = {}
        if now.dtype != self._before.dtype and not self._job.reads_saved:
            arguments[DTYPE] = self._before.dtype
        if self._settings.get(ATTENTION) == self._before.attention != now.attention:
            arguments[ATTENTION] = self._before.attention
        by_call = {_LOADING: arguments, "generate()": lost if searches_agree else {}}
        fixes = tuple(
            Workaround(as_arguments(given), call) for call, given in by_call.items() if given
        )
        return StageResult(Stage.DEFAULTS, StageStatus.CHANGED, "; ".join(changes), fixes)

    def _judge_half_precision(self) -> StageResult | None:
        """Return a change if the passes in the first release's 16-bit dtype do not agree."""
        exact = {probe.label: probe.seen for probe in self._passes if probe.worked}
        probes = [
            replace(probe, seen=(exact[probe.label], probe.seen))
            for probe in self._record.half_precision
            if probe.worked and probe.label in exact
        ]
        if not probes or self._job.reads_saved:
            return None
        dtype = _name_of(self._before.dtype)
        failure: Raised | None = attempt(self._load, self._before.dtype)
        if failure:
            return failure.as_result(Stage.OUTPUTS, f"loading the model in {dtype}")

        def differ(recorded: tuple[outputs.Pass, outputs.Pass], after: outputs.Pass) -> str | None:
            return outputs.half_precision_difference(*recorded, after)

        result = judge(Stage.OUTPUTS, probes, self._forward, differ)
        if result.verdict is StageStatus.SAME:
            return None
        return replace(result, detail=f"only in {dtype}: {result.detail}")

    def _judge_outputs(self) -> StageResult:
        """Compare the passes in float32. For a change, find its module, its cause and a fix."""
        comparer = outputs.Comparer()
        result = judge(Stage.OUTPUTS, self._passes, self._forward, comparer)
        if result.verdict is not StageStatus.CHANGED:
            return result
        clues = [result.detail]
        if comparer.module:
            clues.append(f"the first module that differs is {comparer.module}")
        dropped = sorted(set(self._slot.not_loaded) - set(self._record.absent))
        if dropped:
            clues.append(f"weights that are no longer loaded: {len(dropped)}, such as {dropped[0]}")
        result = replace(result, detail="; ".join(clues), module=comparer.module)

        self._channel.send(Event.PROGRESS, "looking for a fix for outputs")
        for arguments, causes in list(self._remedies()):
            if restores(self._passes, partial(self._prepare, arguments), outputs.Comparer()):
                self._settings.update(arguments)
                if causes:
                    clues.append(f"the config is read with {', '.join(map(str, causes))}")
                fix = Workaround(as_arguments(arguments), _LOADING)
                return replace(result, detail="; ".join(clues), fixes=(fix,))
        return result

    def _prepare(self, arguments: dict[str, Any]) -> Observe:
        self._load(FULL_PRECISION, **arguments)
        return self._forward

    def _remedies(self) -> Iterator[tuple[dict[str, Any], Sequence[ConfigChange]]]:
        """Yield arguments that might restore the outputs, with the keys that they set back."""
        changes = list(config_changes(self._record.config, settings_of(self._slot.model.config)))
        # Numbers that shape the computation are likelier causes than ids and names.
        changes.sort(key=lambda change: not isinstance(change.before, float))
        groups = [[change] for change in changes[:_MOST_KEYS_TRIED]]
        for group in [*groups, changes] if len(changes) > 1 else groups:
            arguments: dict[str, Any] = {}
            for change in group:
                change.undo_in(arguments)
            yield arguments, group
        if not self._job.reads_saved:
            yield {ATTENTION: "sdpa" if attention_of(self._slot.model) == "eager" else "eager"}, ()

    def _replay_searches(self, now: Defaults, *, passes_differ: bool) -> bool:
        """Report the `generated` stage, and say whether it agrees under the old settings."""
        probes = self._record.probes.get(Stage.GENERATED)
        if probes is None or self._job.reads_saved:
            return False
        failure = attempt(self._load, FULL_PRECISION)  # a remedy that failed may be in the slot
        if failure:
            self._channel.report(StageResult(Stage.GENERATED, StageStatus.NOT_RUN, failure.message))
            return False
        self._channel.send(Event.PROGRESS, "generating")
        lost = self._before.generation_lost_in(now)
        generate = partial(generating.generate, self._slot.model)
        differ = partial(generating.difference, scores=not passes_differ)
        result = judge(Stage.GENERATED, probes, partial(generate, lost), differ)
        if result.verdict is StageStatus.CHANGED and passes_differ:
            result = replace(result, detail=f"as the outputs differ: {result.detail}")
        elif result.verdict is StageStatus.CHANGED:
            uncached = {"use_cache": False}
            if restores(probes, lambda: partial(generate, {**lost, **uncached}), differ):
                result = replace(result, fixes=(Workaround(as_arguments(uncached), "generate()"),))
        self._channel.report(result)
        return result.verdict is StageStatus.SAME


def _name_of(dtype: Any) -> str:
    return str(dtype).rpartition(".")[2]
