"""Records a model under one release, and compares other releases with that record."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from compat.errors import UnavailableError
from compat.gate.diff.sides import Side
from compat.gate.diff.visiting import Visit, visit
from compat_harness.diffing.protocol import DiffJob, Finding, Stage, Verdict


@dataclass(frozen=True)
class Comparison:
    """How one release differs from the baseline."""

    findings: tuple[Finding, ...]  # one for each stage, in order
    versions: dict[str, str]  # of all that its environment holds

    def stages(self, verdict: Verdict) -> list[Stage]:
        """Return the stages that have this verdict."""
        return [finding.stage for finding in self.findings if finding.verdict is verdict]


class Baseline:
    """The record of the `--from` side. Creating this runs the model there."""

    def __init__(
        self, side: Side, job: DiffJob, say: Callable[[str], None], *, is_newer: bool
    ) -> None:
        self.side = side
        self._job = job
        self._say = say
        self._scratch = Path(job.record).parent
        self._copy = self._scratch / "saved"
        self.recording = self._record(side, replace(job, save_to=self._copy_if(is_newer)))

    def compare(self, other: Side, *, with_saved: bool = True) -> Comparison:
        """Replay the record under another release."""
        is_upgrade = Version(other.version) > Version(self.side.version)
        job = replace(self._job, replay=True, save_to=self._copy_if(is_upgrade and with_saved))
        replay = self._visit(other, job)
        findings = dict(replay.findings)
        writer = replay if is_upgrade else self.recording
        if writer.has_saved:
            findings[Stage.SAVED] = self._read_back(other, is_upgrade=is_upgrade)
        else:
            unsaved = Finding(Stage.SAVED, Verdict.NOT_RUN, "the model did not run on both sides")
            findings[Stage.SAVED] = writer.findings.get(Stage.SAVED, unsaved)

        reason = "it was not reached" if replay.is_complete else replay.ending
        ordered = (findings.get(stage, Finding(stage, Verdict.NOT_RUN, reason)) for stage in Stage)
        return Comparison(tuple(ordered), replay.versions)

    def _copy_if(self, wanted: bool) -> str | None:
        return str(self._copy) if wanted else None

    def _visit(self, side: Side, job: DiffJob) -> Visit:
        return visit(side, replace(job, release=side.name), self._scratch, self._say)

    def _record(self, side: Side, job: DiffJob) -> Visit:
        recording = self._visit(side, job)
        if not recording.is_complete:
            raise UnavailableError(f"Could not tell: {recording.ending}")
        return recording

    def _read_back(self, other: Side, *, is_upgrade: bool) -> Finding:
        """Have the older release read the newer one's copy, and compare that with the original."""
        older, job = self.side, self._job
        if not is_upgrade:
            older, job = other, replace(job, record=str(self._scratch / "older.pt"))
            try:
                self._record(older, job)
            except UnavailableError as error:
                return Finding(Stage.SAVED, Verdict.NOT_RUN, str(error))
        job = replace(job, folder=str(self._copy), replay=True, reads_saved=True)
        reading = self._visit(older, job)
        shutil.rmtree(self._copy)  # or the next release's copy would be mixed with it
        return _as_saved_stage(reading)


def _as_saved_stage(reading: Visit) -> Finding:
    """Fold the stages that were replayed on a saved copy into one finding."""
    findings = [reading.findings[stage] for stage in Stage if stage in reading.findings]
    changes = [finding for finding in findings if finding.verdict is Verdict.CHANGED]
    if changes:
        detail = ". ".join(f"Its {change.stage.value}: {change.detail}" for change in changes)
        fixed = [change for change in changes if change.fix]
        fix = "; ".join(str(change.fix) for change in fixed) or None
        calls = "; ".join(change.fix_goes_to or "loading" for change in fixed) or None
        module = next((change.module for change in changes if change.module), None)
        return Finding(Stage.SAVED, Verdict.CHANGED, detail, fix, calls, module)
    if not reading.is_complete:
        return Finding(Stage.SAVED, Verdict.NOT_RUN, reading.ending)
    for finding in findings:
        # A search is not replayed on the copy, so what kept it from being recorded is no gap here.
        if finding.verdict is Verdict.NOT_RUN and finding.stage is not Stage.GENERATED:
            return Finding(Stage.SAVED, Verdict.NOT_RUN, finding.detail)
    return Finding(Stage.SAVED, Verdict.SAME)
