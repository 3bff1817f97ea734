"""An explanation, as an outline and as JSON."""

from typing import Any

from compat.explain.model import NOBODY, Diagnosis
from compat.explain.ranking import Explanation
from compat.machine.packages import is_ml
from compat.report.text.outline import Entry, Outline, Section
from compat.report.text.wording import listed


def as_json(found: Explanation) -> dict[str, Any]:
    return {
        "diagnoses": [
            {
                "code": each.code,
                "culprit": each.culprit,
                "confidence": each.confidence,
                "cause": each.cause,
                "fix": each.fix,
                "command": each.command or None,
            }
            for each in found.diagnoses
        ],
        "exception": found.exception,
        "versions": _versions(found),
        "gpus": [{"name": g.name, "capability": g.capability} for g in found.snapshot.driver.gpus],
        "notes": found.notes,
    }


def _versions(found: Explanation) -> dict[str, str]:
    packages = found.snapshot.packages.items()
    return {name: version for name, version in packages if is_ml(name) and "nvidia" not in name}


def as_outline(found: Explanation) -> Outline:
    stated = [
        *map(" ".join, _versions(found).items()),
        *(g.name for g in found.snapshot.driver.gpus),
    ]
    read = Section("Read from the log", [Entry(e) for e in (found.exception, listed(stated)) if e])
    if not found.diagnoses:
        unknown = "Could not tell." if found.is_partial else "No compatibility problem that I know."
        return Outline(unknown, found.notes, [read])
    first, *others = found.diagnoses
    also = [Entry(f"{e.cause} {_blame(e)}", lines=[e.advice], command=e.command) for e in others]
    return Outline(
        first.cause,
        [_blame(first), *found.notes],
        [Section("Fix", _fix(first)), Section("Also in this log", also), read],
    )


def _blame(diagnosis: Diagnosis) -> str:
    is_plain = diagnosis.culprit == NOBODY
    blame = "This is no compatibility problem." if is_plain else f"Culprit: {diagnosis.culprit}."
    return f"{blame} Confidence: {diagnosis.confidence}."


def _fix(diagnosis: Diagnosis) -> list[Entry]:
    command = [Entry("", command=diagnosis.command)] * bool(diagnosis.command)
    return command + [Entry(diagnosis.advice)] * bool(diagnosis.advice)
