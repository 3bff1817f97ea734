"""What a session leaves in its folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compat.files import write_whole
from compat.machine import packages
from compat.machine.interpreter import Interpreter
from compat.sweep.plan import SessionPlan
from compat_harness.journal import Journal


@dataclass(frozen=True)
class Workspace:
    """Files through which a session and the process that started it talk."""

    folder: Path

    @property
    def journal(self) -> Journal:
        return Journal(self.folder / "journal.jsonl")

    def close(self) -> None:
        write_whole(self.folder / "closed", "")

    def reopen(self) -> bool:
        """Prepare to resume. Returns whether anything is left to run."""
        if self.journal.reopen():
            (self.folder / "closed").unlink(missing_ok=True)
        return not (self.folder / "closed").exists()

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
