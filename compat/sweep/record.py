"""Makes results from what the sessions left."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from functools import cache
from typing import Any

from compat import __version__
from compat.facts.gpus import alias_of
from compat.files import cache_root
from compat.results.model import Cell, Environment, Results
from compat.results.privacy import scrubber
from compat.sweep.plan import SessionPlan
from compat.sweep.workspace import Workspace
from compat_harness import LAUNCHER
from compat_harness.cells import FLASH_2, PROJECT_TESTS, Outcome, Status
from compat_harness.known import shipped_defects


def results_of(sessions: Sequence[tuple[SessionPlan, Workspace]], unfinished: str) -> Results:
    """Every planned cell gets a status: one with no outcome is `not-run`, with that detail."""
    labels = {str(LAUNCHER.parent): "compat_harness", str(cache_root()): "<cache>"}
    scrub = cache(scrubber(labels, sessions[0][0].settings if sessions else {}))
    environments, cells = [], []
    seen: dict[str, set[Status]] = {}
    for plan, workspace in sessions:
        progress = workspace.journal.read()
        facts = workspace.description()
        emulating = facts.pop("emulated", False)
        environment = _environment(plan, facts, progress.stack or {})
        environments.append(environment)
        versions = {**environment.pins, **environment.packages}
        entries = [each for each in (*plan.known, *shipped_defects()) if each.admits(versions)]
        for case in (*plan.cases, *progress.collected):
            outcome = progress.outcomes.get(case) or Outcome(Status.NOT_RUN, unfinished)
            if case == PROJECT_TESTS and outcome.status is Status.PASS:
                continue
            emulated = emulating and case.attention == FLASH_2
            device = "cpu" if emulated else environment.device
            expected = [e for e in entries if e.expects(versions, case, device)]
            for entry in expected:
                seen.setdefault(entry.reason, set()).add(outcome.status)
            known = next((e for e in expected if e.explains(outcome.status, outcome.detail)), None)
            cells.append(
                Cell(
                    environment=environment.id,
                    pins=environment.pins,
                    family=case.family,
                    attention=case.attention,
                    dtype=case.dtype,
                    device=device,
                    check=case.check,
                    status=outcome.status,
                    evidence="emulated" if emulated else "measured",
                    detail=scrub(outcome.detail),
                    known=known.reason if known else None,
                    known_by=("matrix" if known in plan.known else "compat") if known else None,
                    difference=outcome.difference,
                    tolerance=outcome.tolerance,
                    traceback=outcome.traceback and scrub(outcome.traceback),
                )
            )
    stale = [reason for reason, got in seen.items() if got - {Status.UNSUPPORTED} == {Status.PASS}]
    created = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return Results(__version__, created, tuple(environments), tuple(cells), tuple(stale))


def _environment(plan: SessionPlan, facts: dict[str, Any], stack: dict[str, Any]) -> Environment:
    pins, gpu = plan.recipe.pins, stack.get("gpu")
    if plan.existing:
        # An editable install's metadata goes stale; what was imported is what was tested.
        imported = stack.get("imported", {})
        pins = {**pins, **imported}
        facts["packages"] = {**facts.get("packages", {}), **imported}
    facts["overridden"] = tuple(facts.get("overridden", ()))
    environment = Environment(
        id="",
        session=plan.name,
        pins=pins,
        device=alias_of(gpu) if gpu else "cpu",
        gpu=gpu,
        revisions={name: c.revision for name, c in plan.checkpoints.items() if c.revision},
        rerun=plan.rerun,
        **facts,
    )
    identity = repr(replace(environment, rerun=())).encode()
    return replace(environment, id=hashlib.sha256(identity).hexdigest()[:12])
