"""Looks up what is wrong in a release, or what a move between two releases does.

`ledger.py` explains rows, tracks, marks and faults. A release is given by its position in the
ledger. The report's `lookup.js` does the same in a browser, and a test holds the two together.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

from compat.defects.ledger import CHECKED, RAN, RED, Cause, Fault, Ledger, Mark, Model, Row

OTHER_OUTPUTS = Cause("the same weights and inputs give other outputs", Mark.CHANGED, False)
NOW_DECLINED = Cause("this attention path is now declined", Mark.UNSUPPORTED, False)
NOW_OFFERED = Cause("this attention path is now offered", Mark.PASS, False)
# A path on which one of these fails is no way out of any other fault.
_ORDINARY_USE = ["forward", "golden", "parity", "generate"]


class Topic(str, Enum):
    """The lists into which an answer sorts its findings."""

    WRONG = "wrong"
    UNTRACED = "untraced"
    SHARED = "shared"  # seen in other models, in code that this one runs too
    BREAKS = "breaks"
    FIXES = "fixes"
    CHANGES = "changes"
    REMAINS = "remains"
    ONLY_AFTER = "only_after"  # wrong after the move, and what it was before is not known
    ONLY_BEFORE = "only_before"


@dataclass(frozen=True)
class Place:
    """One model and path that a finding is about."""

    row: Row
    checks: list[str]
    fault: Fault | None = None  # a mere change has none
    right_paths: list[str] = field(default_factory=list)  # in the release that was asked about
    passes_in: str | None = None  # the nearest release in which these checks pass on this path


# For each list, the places of each cause.
Findings = dict[Topic, dict[Cause, list[Place]]]


def through_releases(ledger: Ledger, models: Sequence[Model]) -> Findings:
    """Return every fault of these models, in any release."""
    found: Findings = {}
    for _, row, fault in _faults_of(models):
        cause = ledger.causes[fault.cause]
        _add(found, _topic_of(cause), cause, Place(row, fault.checks, fault))
    return found


def in_release(ledger: Ledger, models: Sequence[Model], release: int) -> Findings:
    """Return what is wrong with these models in one release."""
    found: Findings = {}
    for model, row, fault in _faults_of(models):
        if release in fault.releases:
            cause = ledger.causes[fault.cause]
            _add(found, _topic_of(cause), cause, _place_of(ledger, model, row, fault, release))
    for cause, place in _shared_faults(ledger, models, release):
        if cause not in found.get(Topic.WRONG, {}):
            _add(found, Topic.SHARED, cause, place)
    return found


def between(ledger: Ledger, models: Sequence[Model], before: int, after: int) -> Findings:
    """Return what a move from one release to another fixes, breaks and changes."""
    found: Findings = {}
    for model, row, fault in _faults_of(models):
        if before in fault.releases or after in fault.releases:
            release = after if after in fault.releases else before
            place = _place_of(ledger, model, row, fault, release)
            topic = _effect_on(place, fault, before, after)
            _add(found, topic, ledger.causes[fault.cause], place)
    for model in models:
        for row in model.rows:
            if change := _change_in(model, row, before, after):
                _add(found, Topic.CHANGES, change, Place(row, ["forward"]))
    for cause, place in _shared_faults(ledger, models, after):
        _add(found, Topic.SHARED, cause, place)
    return found


def nearest_clean(ledger: Ledger, row: Row, release: int) -> str | None:
    """Return the nearest release in which a row has no fault, and was checked as thoroughly."""
    ran, failed = row.checks_with(RAN, release), row.checks_with(RED, release)

    def is_clean(other: int) -> bool:
        return (
            not row.checks_with(RED, other)
            and all(mark in CHECKED for mark in row.marks(ran, other))
            and _all_pass(row, failed, other)
        )

    return _nearest(ledger, release, is_clean)


def nearest_checked(ledger: Ledger, models: Sequence[Model], release: int) -> str | None:
    """Return the nearest release in which any check of these models ran."""
    return _nearest(ledger, release, lambda other: bool(checks_with(RAN, models, other)))


def checks_with(marks: tuple[Mark, ...], models: Iterable[Model], release: int) -> set[str]:
    """Return the checks that have one of these marks for any of the models, on any path."""
    rows = (row for model in models for row in model.rows)
    return {check for row in rows for check in row.checks_with(marks, release)}


def _faults_of(models: Iterable[Model]) -> Iterator[tuple[Model, Row, Fault]]:
    for model in models:
        for row in model.rows:
            yield from ((model, row, fault) for fault in row.faults)


def _topic_of(cause: Cause) -> Topic:
    return Topic.WRONG if cause.is_traced else Topic.UNTRACED


def _add(found: Findings, topic: Topic, cause: Cause, place: Place) -> None:
    found.setdefault(topic, {}).setdefault(cause, []).append(place)


def _place_of(ledger: Ledger, model: Model, row: Row, fault: Fault, release: int) -> Place:
    """Return a fault's place in one release, with the ways out of it."""
    failing = [check for check in fault.checks if row.tracks[check][release] in RED]
    right_paths = [
        other.path
        for other in model.rows
        if _all_pass(other, failing, release)
        and not any(mark in RED for mark in other.marks(_ORDINARY_USE, release))
    ]
    passes_in = _nearest(ledger, release, lambda other: _all_pass(row, failing, other))
    return Place(row, failing, fault, right_paths, passes_in)


def _shared_faults(
    ledger: Ledger, models: Sequence[Model], release: int
) -> Iterator[tuple[Cause, Place]]:
    """Yield other models' faults of shared code, in checks that did not run for these models."""
    present = [model for model in models if model.lacking[release] == "."]
    wanted = {check for model in present for check in model.checks}
    unchecked = wanted - checks_with(CHECKED, present, release)
    asked = {model.family for model in models}
    for model, row, fault in _faults_of(ledger.models):
        cause = ledger.causes[fault.cause]
        is_relevant = cause.is_shared and model.family not in asked and release in fault.releases
        # A fault on a path that most users never choose is not for a model that did not run there.
        if is_relevant and not row.is_emulated and unchecked.issuperset(fault.checks):
            yield cause, Place(row, fault.checks, fault)


def _effect_on(place: Place, fault: Fault, before: int, after: int) -> Topic:
    """Say what a move does to a fault that one of its two releases has."""
    if before in fault.releases and after in fault.releases:
        return Topic.REMAINS
    if after in fault.releases:
        had_passed = Mark.PASS in place.row.marks(place.checks, before)
        return Topic.BREAKS if had_passed else Topic.ONLY_AFTER
    marks = place.row.marks(place.checks, after)
    is_gone = all(mark in (Mark.PASS, Mark.UNSUPPORTED) for mark in marks)
    return Topic.FIXES if is_gone else Topic.ONLY_BEFORE


def _change_in(model: Model, row: Row, before: int, after: int) -> Cause | None:
    """Return what a move changes in a row's forward pass, if anything."""
    outputs = {row.outputs[before], row.outputs[after]}
    if len(outputs) > 1 and "." not in outputs:
        return OTHER_OUTPUTS
    (was,), (now,) = row.marks(["forward"], before), row.marks(["forward"], after)
    if was in RAN and now is Mark.UNSUPPORTED:
        return NOW_DECLINED
    if was is Mark.UNSUPPORTED and now in RAN and model.lacking[before] == ".":
        return NOW_OFFERED
    return None


def _all_pass(row: Row, checks: list[str], release: int) -> bool:
    return all(mark is Mark.PASS for mark in row.marks(checks, release))


def _nearest(ledger: Ledger, release: int, is_wanted: Callable[[int], bool]) -> str | None:
    """Return the nearest release that is wanted. Of two that are as near, it is the newer."""
    for distance in range(1, len(ledger.releases)):
        for other in (release + distance, release - distance):
            if 0 <= other < len(ledger.releases) and is_wanted(other):
                return ledger.releases[other]
    return None
