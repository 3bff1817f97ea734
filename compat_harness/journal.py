"""The JSON lines through which a running harness reports, so that a crash loses one cell."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from compat_harness.cells import Case, Outcome, Status


@dataclass
class Progress:
    """What a journal says so far."""

    stack: dict[str, Any] | None = None
    outcomes: dict[Case, Outcome] = field(default_factory=dict)
    collected: list[Case] = field(default_factory=list)
    running: Case | None = None
    in_eager_reference: bool = False


@dataclass(frozen=True)
class Journal:
    path: Path

    def ready(self, stack: dict[str, Any]) -> None:
        self._append({"stack": stack})

    def collected(self, cases: list[Case]) -> None:
        self._append({"collected": [asdict(case) for case in cases]})

    def start(self, case: Case) -> None:
        self._append({"start": asdict(case)})

    def eager_reference(self, entered: bool) -> None:
        self._append({"eager_reference": entered})

    def finish(self, case: Case, outcome: Outcome) -> None:
        self._append({"case": asdict(case), "outcome": asdict(outcome)})

    def abandon(self) -> None:
        """Forget the running case, so that it is tried again."""
        self._append({"start": None})

    def reopen(self) -> bool:
        """Forget what did not run, and what was running. Returns whether anything did not run."""
        progress = self.read()
        failed = [case for case, got in progress.outcomes.items() if got.status is Status.NOT_RUN]
        if failed or progress.running:
            self._append({"forget": [asdict(case) for case in failed]})
        return bool(failed)

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def finished(self) -> int:
        """A cheap count of outcomes, for a progress bar."""
        return self.path.read_bytes().count(b'\n{"case"') if self.path.exists() else 0

    def read(self) -> Progress:
        progress = Progress()
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            try:
                event = json.loads(line)
            except ValueError:  # blank, or cut short by a kill
                continue
            progress.in_eager_reference = event.get("eager_reference", False)
            if "stack" in event:
                progress.stack = progress.stack or event["stack"]
            elif "collected" in event:
                found = (Case(**case) for case in event["collected"])
                progress.collected = list(dict.fromkeys([*progress.collected, *found]))
            elif "forget" in event:
                progress.running = None
                for case in event["forget"]:
                    progress.outcomes.pop(Case(**case), None)
            elif "start" in event:
                progress.running = event["start"] and Case(**event["start"])
            elif "outcome" in event:
                fields = {**event["outcome"], "status": Status(event["outcome"]["status"])}
                progress.outcomes[Case(**event["case"])] = Outcome(**fields)
                progress.running = None
        return progress

    def _append(self, event: dict[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            # The newline leads, so that a torn line cannot swallow the next event.
            file.write("\n" + json.dumps(event))
