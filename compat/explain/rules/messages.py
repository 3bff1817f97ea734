"""Rules from the table of known messages."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from compat.explain.clues import Clue, Rule, distribution_of
from compat.explain.model import Diagnosis
from compat.explain.rules.devices import described
from compat.facts import table


def rules() -> Iterator[Rule]:
    for row in table("messages")["message"]:
        yield Rule(row["pattern"], partial(_diagnosis, row), row.get("warning", False))


def _diagnosis(row: dict[str, Any], clue: Clue) -> Diagnosis | None:
    if not clue.says(row.get("beside", "")):
        return None
    values = {name: value or "" for name, value in clue.match.groupdict().items()}
    values["gpu"] = described(clue.gpu)
    if "package" in values:
        values["package"] = distribution_of(values["package"])
    culprit, cause, advice, command = (
        row.get(key, "").format(**values) for key in ("culprit", "cause", "advice", "command")
    )
    return Diagnosis(row["code"], culprit, row.get("confidence", "high"), cause, advice, command)
