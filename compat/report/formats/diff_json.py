"""Turns the answer of `compat diff` into the JSON that docs/reference/diff.md describes."""

from typing import Any

from compat.diff.command import Diff
from compat.report.formats.changes_json import of_boundary
from compat_harness.diff.protocol import StageResult, StageStatus

# A stage that did not run is neither.
_CHANGED = {StageStatus.CHANGED: True, StageStatus.SAME: False}


def of_diff(diff: Diff) -> dict[str, Any]:
    """Return the whole answer."""
    return {
        "changed": diff.changed,
        "first_changed": diff.first_changed,
        "stages": [_of_finding(finding) for finding in diff.findings],
        "model": diff.model,
        "revision": diff.revision,
        "package": diff.package,
        "from": diff.before,
        "to": diff.after,
        "also_differs": diff.also_differs,
        "notes": diff.notes,
        "bisect": of_boundary(diff.boundary) if diff.boundary else None,
    }


def _of_finding(finding: StageResult) -> dict[str, Any]:
    return {
        "stage": finding.stage.value,
        "changed": _CHANGED.get(finding.verdict),
        "status": finding.verdict.value,
        "detail": finding.detail,
        "fix": "; ".join(fix.code for fix in finding.fixes) or None,
        "fixes": [{"code": fix.code, "goes_to": fix.goes_to} for fix in finding.fixes],
        "module": finding.module,
        "left_out": finding.left_out,
    }
