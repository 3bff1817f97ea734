"""Renders the answer of `compat explain`, for the terminal and as JSON.

The input is an `Explanation`: the diagnoses of one log, the likeliest first, with the versions and
the GPU that the log states. An `Outline` is a headline with sections, which the terminal wraps.
"""

from typing import Any

from compat.explain.model import Diagnosis
from compat.explain.ranking import Explanation
from compat.report.text.outline import Entry, Outline, Section
from compat.report.text.wording import listed


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    """Return the document that `--json` prints."""
    gpus = explanation.snapshot.driver.gpus
    return {
        "diagnoses": [_diagnosis_json(diagnosis) for diagnosis in explanation.diagnoses],
        "exception": explanation.exception,
        "versions": explanation.relevant_versions,
        "gpus": [{"name": gpu.name, "capability": gpu.capability} for gpu in gpus],
        "notes": explanation.notes,
    }


def _diagnosis_json(diagnosis: Diagnosis) -> dict[str, str | None]:
    return {
        "code": diagnosis.code,
        "culprit": diagnosis.culprit,
        "confidence": diagnosis.confidence,
        "cause": diagnosis.cause,
        "fix": diagnosis.fix,
        "command": diagnosis.command or None,
    }


def explanation_outline(explanation: Explanation) -> Outline:
    """Return the terminal's answer: the likeliest cause and its fix, then any other causes."""
    evidence = _evidence_section(explanation)
    if not explanation.diagnoses:
        if explanation.is_partial:
            return Outline("Could not tell.", explanation.notes, [evidence])
        return Outline("No compatibility problem that I know.", explanation.notes, [evidence])

    best, *others = explanation.diagnoses
    also = Section("Also in this log", [_brief_entry(diagnosis) for diagnosis in others])
    sections = [_fix_section(best), also, evidence]
    return Outline(best.cause, [_blame(best), *explanation.notes], sections)


def _blame(diagnosis: Diagnosis) -> str:
    """Say who is to blame, and how sure that is."""
    confidence = f"Confidence: {diagnosis.confidence}."
    if diagnosis.is_incompatibility:
        return f"Culprit: {diagnosis.culprit}. {confidence}"
    return f"This is no compatibility problem. {confidence}"


def _fix_section(diagnosis: Diagnosis) -> Section:
    entries = []
    if diagnosis.command:
        entries.append(Entry("", command=diagnosis.command))
    if diagnosis.remedy.words:
        entries.append(Entry(diagnosis.remedy.words))
    return Section("Fix", entries)


def _brief_entry(diagnosis: Diagnosis) -> Entry:
    """Put a whole diagnosis, other than the best, into one entry."""
    return Entry(
        f"{diagnosis.cause} {_blame(diagnosis)}",
        lines=[diagnosis.remedy.words],
        command=diagnosis.command,
    )


def _evidence_section(explanation: Explanation) -> Section:
    """Show what was read from the log, so that the user can see a misreading."""
    stated = [f"{name} {version}" for name, version in explanation.relevant_versions.items()]
    stated += [gpu.name for gpu in explanation.snapshot.driver.gpus]
    lines = [explanation.exception, listed(stated)]
    return Section("Read from the log", [Entry(line) for line in lines if line])
