"""The JSON of `gate`, `bump` and `bisect`."""

from dataclasses import asdict
from typing import Any

from compat.gate.bump import Bump
from compat.gate.compare import Change, Comparison, Finding, Kind
from compat.gate.search import Boundary
from compat.report.text.changes import NOTHING_NEW, headline


def of_gate(comparison: Comparison) -> dict[str, Any]:
    return {
        "exit_code": int(comparison.exit_code),
        "summary": headline(comparison),
        **{kind.value: list(map(_finding, each)) for kind, each in comparison.findings.items()},
        "missing_shards": comparison.candidate.missing_shards,
        "packages": [
            {
                "baseline": each.before.pins,
                "candidate": each.after.pins,
                "changed": {name: list(versions) for name, versions in each.packages.items()},
            }
            for each in comparison.differences
        ],
    }


def _finding(finding: Finding) -> dict[str, Any]:
    first = finding.first
    return {
        "cause": first.cause,
        "blocks": bool(first.exit_code),
        "cells": list(map(_cell, finding.changes)),
    }


def _cell(change: Change) -> dict[str, Any]:
    before, after = change.before, change.after
    return {
        **asdict((before if before and before.status.value == "pass" else change.cell).case),
        "device": change.cell.device,
        "pins": after and after.pins,
        "status": after and after.status.value,
        "baseline_pins": before and before.pins,
        "baseline_status": before and before.status.value,
        "detail": change.note or change.failing_cell.detail,
        "known": change.failing_cell.known,
    }


def of_bump(bump: Bump, *, written: bool) -> dict[str, Any]:
    lists = (*(kind.value for kind in Kind), "missing_shards", "packages")
    nothing = {"exit_code": 0, "summary": NOTHING_NEW, **{name: [] for name in lists}}
    return {
        **(of_gate(bump.comparison) if bump.comparison else nothing),
        "candidates": {move.package: move.new for move in bump.moves},
        "safe": {move.package: move.new for move in bump.safe},
        "blamed": list(map(of_boundary, bump.blamed)),
        "flaky": [{**asdict(cell.case), "pins": cell.pins} for cell in bump.flaky],
        "written": written,
    }


def of_boundary(boundary: Boundary) -> dict[str, Any]:
    return {**asdict(boundary), "detail": boundary.detail}
