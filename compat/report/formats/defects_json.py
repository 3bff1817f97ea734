"""Writes the answer of `compat defects` as JSON. docs/reference/defects.md describes the keys."""

from dataclasses import asdict
from typing import Any

from compat.defects.answers import Place, Topic
from compat.defects.gaps import gaps_of
from compat.defects.ledger import Cause
from compat.defects.questions import Question
from compat.report.text import defects


def of_question(question: Question) -> dict[str, Any]:
    """Return the whole answer. Every list is present, if only as an empty one."""
    findings = {
        topic.value: [
            _of_cause(question, cause, places)
            for cause, places in question.findings.get(topic, {}).items()
        ]
        for topic in Topic
    }
    return {
        "verdict": question.verdict.value,
        "summary": defects.headline_of(question),
        "model": question.name or None,
        "families": [model.family for model in question.models],
        "releases": question.releases,
        **findings,
        "nearest_clean": [
            {"family": row.family, "path": row.path, "release": release}
            for row, release in question.nearest_clean
        ],
        "not_checked": [asdict(gap) for gap in gaps_of(question)],
        "scope": question.ledger.scope,
    }


def _of_cause(question: Question, cause: Cause, places: list[Place]) -> dict[str, Any]:
    return {
        "cause": cause.words,
        "kind": cause.mark.label,
        "traced": cause.is_traced,
        "source": cause.source or None,
        "places": [_of_place(question, place) for place in places],
    }


def _of_place(question: Question, place: Place) -> dict[str, Any]:
    positions = place.fault.releases if place.fault else []
    return {
        "family": place.row.family,
        "path": place.row.path,
        "evidence": "emulated" if place.row.is_emulated else "measured",
        "checks": place.checks,
        "range": place.fault.span if place.fault else None,
        "releases": [question.ledger.releases[position] for position in positions],
        "right_paths": list(place.right_paths),
        "passes_in": place.passes_in,
    }
