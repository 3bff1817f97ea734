"""Records a model under one release, and compares other releases with that record.

Three jobs make a comparison. The `--from` side records, the other side replays, and the older of
the two reads the copy that the newer one saved.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from compat.diff.jobs import HeldSide, JobReport, Say, prepared
from compat.errors import UnavailableError
from compat_harness.diff.protocol import DiffJob, Stage, StageResult, StageStatus


@dataclass(frozen=True)
class ReleaseDiff:
    """How one release differs from the baseline."""

    findings: tuple[StageResult, ...]  # one for each stage, in order
    # Each stage that changes when the older release reads the copy. `saved` sums these up.
    misread: tuple[StageResult, ...] = ()

    def stages(self, verdict: StageStatus) -> list[Stage]:
        """Return the stages that have this verdict."""
        return [finding.stage for finding in self.findings if finding.verdict is verdict]


class Baseline:
    """The `--from` side. Its record is made for the first comparison, and then reused."""

    def __init__(self, held: HeldSide, job: DiffJob, say: Say) -> None:
        self.held = held
        self._job = job
        self._say = say
        self._copy = Path(job.record).with_name("saved")
        self._recording: JobReport | None = None

    @property
    def notes(self) -> list[str]:
        """Return the limits that came to light as the record was made."""
        return self._recording.notes if self._recording else []

    def compare(self, other: HeldSide, *, with_saved: bool = True) -> ReleaseDiff:
        """Replay the record under another release."""
        is_upgrade = Version(other.side.version) > Version(self.held.side.version)
        copy = str(self._copy) if with_saved else None
        replaying = replace(self._job, replay=True, save_to=copy if is_upgrade else None)
        shutil.rmtree(self._copy, ignore_errors=True)  # or two releases' files would be mixed

        with prepared(other, replaying, self._say) as take_turn:
            if self._recording is None:
                recording = replace(self._job, save_to=None if is_upgrade else copy)
                self._recording = self._record(self.held, recording)
            with self._reader(self.held if is_upgrade else other, with_saved) as read_back:
                replay = take_turn()
                writer = replay if is_upgrade else self._recording
                reading = read_back() if writer.has_saved else None

        findings = {**writer.findings, **replay.findings}
        if reading:
            findings[Stage.SAVED] = _as_saved_stage(reading)
        reason = "the model did not run on both sides" if replay.is_complete else replay.ending
        ordered = (
            findings.get(stage, StageResult(stage, StageStatus.NOT_RUN, reason)) for stage in Stage
        )
        return ReleaseDiff(tuple(ordered), _changes_in(reading) if reading else ())

    def _record(self, held: HeldSide, job: DiffJob) -> JobReport:
        with prepared(held, job, self._say) as take_turn:
            recording = take_turn()
        if not recording.is_complete:
            raise UnavailableError(f"Could not tell: {recording.ending}")
        return recording

    @contextmanager
    def _reader(self, older: HeldSide, is_wanted: bool) -> Iterator[Callable[[], JobReport]]:
        """Yield a function that has the older release compare the copy with the original."""
        if not is_wanted:
            yield JobReport
            return
        # After a downgrade, the older release has no record of its own yet.
        is_recorded = older is self.held
        job = self._job if is_recorded else replace(self._job, record=f"{self._job.record}.older")
        reading = replace(job, folder=str(self._copy), replay=True, reads_saved=True)

        def read_back() -> JobReport:
            if not is_recorded:
                with prepared(older, job, self._say) as record:
                    recording = record()
                if not recording.is_complete:
                    return recording
            return take_turn()

        with prepared(older, reading, self._say) as take_turn:
            yield read_back


def _changes_in(reading: JobReport) -> tuple[StageResult, ...]:
    findings = (reading.findings[stage] for stage in Stage if stage in reading.findings)
    return tuple(finding for finding in findings if finding.verdict is StageStatus.CHANGED)


def _as_saved_stage(reading: JobReport) -> StageResult:
    """Fold the stages that were replayed on a saved copy into one finding."""
    if changes := _changes_in(reading):
        detail = ". ".join(f"{change.stage.value}: {change.detail}" for change in changes)
        fixes = tuple(fix for change in changes for fix in change.fixes)
        module = next((change.module for change in changes if change.module), None)
        return StageResult(Stage.SAVED, StageStatus.CHANGED, detail, fixes, module)
    if not reading.is_complete:
        return StageResult(Stage.SAVED, StageStatus.NOT_RUN, reading.ending)
    for finding in reading.findings.values():
        # A search is not replayed on the copy, so what kept it from being recorded is no gap here.
        if finding.verdict is StageStatus.NOT_RUN and finding.stage is not Stage.GENERATED:
            return StageResult(Stage.SAVED, StageStatus.NOT_RUN, finding.detail)
    return StageResult(Stage.SAVED, StageStatus.SAME)
