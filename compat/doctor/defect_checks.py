"""Findings about an installed release of transformers that has a traced defect."""

from compat.doctor.model import Finding, Severity, Workload
from compat.facts import defects
from compat.facts.defects import Defect
from compat.machine.snapshot import Snapshot
from compat_harness.cells import USUAL_PATHS
from compat_harness.checks import ORDINARY_USE

_CODE = "known-defect"
_NOT_MENDED = "no later release is known to mend it"


def findings(snapshot: Snapshot, workload: Workload) -> list[Finding]:
    """Return a finding for each defect that the workload can meet, and that no verdict shows."""
    installed = snapshot.packages.get("transformers")
    if not installed:
        return []
    found = defects.touching_job(
        snapshot.packages, workload.model, workload.needs, train=workload.train
    )
    return [_finding(defect, installed) for defect in found]


def _finding(defect: Defect, installed: str) -> Finding:
    where = "" if ORDINARY_USE in defect.uses else f" in {' and '.join(defect.uses)}"
    paths = [path for path in USUAL_PATHS if path in defect.measured.attention]
    if len(paths) == 1:
        where += f" on {paths[0]}"
    message = f"transformers {installed} has a known defect{where}: {defect.reason}"
    way_out = defect.way_out(installed)
    if defect.is_narrow:  # no reason for most users to move, so it stays out of the one command
        fix = f"if that concerns you, use transformers{way_out}" if way_out else _NOT_MENDED
        return Finding(_CODE, Severity.INFO, message, fix)
    if way_out is None:
        return Finding(_CODE, Severity.WARNING, message, _NOT_MENDED)
    return Finding(_CODE, Severity.WARNING, message, moves={"transformers": way_out})
