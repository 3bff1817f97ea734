"""What a session leaves in its scratch folder, and the results that are made from it."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from compat import __version__
from compat.facts.gpus import alias_of
from compat.files import cache_root, write_whole
from compat.machine import packages
from compat.machine.interpreter import Interpreter
from compat.results.model import Cell, Environment, Results
from compat.results.privacy import scrubber
from compat.sweep.plan import SessionPlan
from compat_harness import LAUNCHER
from compat_harness.cells import FLASH_2, PROJECT_TESTS, Outcome, Status
from compat_harness.journal import Journal
from compat_harness.known import Known, shipped_defects

_PLAN = TypeAdapter(SessionPlan)


@dataclass(frozen=True)
class Workspace:
    """Files through which a session and the process that started it talk."""

    folder: Path

    @property
    def journal(self) -> Journal:
        return Journal(self.folder / "journal.jsonl")

    def write_plan(self, plan: SessionPlan) -> None:
        write_whole(self.folder / "plan.json", _PLAN.dump_json(plan).decode())

    def read_plan(self) -> SessionPlan:
        return _PLAN.validate_json((self.folder / "plan.json").read_bytes())

    def notify(self, message: str) -> None:
        write_whole(self.folder / "notice.txt", message)

    def notice(self) -> str | None:
        return self._read("notice.txt")

    def describe(
        self, plan: SessionPlan, python: Interpreter, driver: str | None, emulated: bool
    ) -> None:
        facts = {
            "python": python.version,
            "platform": python.platform,
            "driver": driver,
            "packages": python.versions(),
            "overridden": _overridden_bounds(python) if plan.recipe.project else [],
            "emulated": emulated,
        }
        write_whole(self.folder / "facts.json", json.dumps(facts))

    def description(self) -> dict[str, Any]:
        return dict(json.loads(self._read("facts.json") or "{}"))

    def _read(self, name: str) -> str | None:
        path = self.folder / name
        return path.read_text(encoding="utf-8") if path.exists() else None


def _overridden_bounds(python: Interpreter) -> list[str]:
    used = python.versions()
    return [
        f"{name} requires {needed.name}{needed.specifier}; {used[needed.name]} was used"
        for name, distribution in python.distributions().items()
        for needed in packages.declared(distribution, python)
        if needed.name in used and not needed.specifier.contains(used[needed.name], True)
    ]


def results_of(sessions: Iterable[tuple[SessionPlan, Workspace]], unfinished: str) -> Results:
    """Every planned cell gets a status: one with no outcome is `not-run`, with that detail."""
    scrub = scrubber({str(LAUNCHER.parent): "compat_harness", str(cache_root()): "<cache>"})
    environments, cells = [], []
    seen: dict[str, set[Status]] = {}
    for plan, workspace in sessions:
        progress = workspace.journal.read()
        facts = workspace.description()
        emulating = facts.pop("emulated", False)
        environment = _environment(plan, facts, progress.stack or {})
        environments.append(environment)
        versions = {**environment.pins, **environment.packages}
        entries: list[Known] = [*plan.known, *shipped_defects()]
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
