"""Tries every rule on a log, and ranks what they find."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from compat.errors import ExitCode, UnavailableError
from compat.explain.clues import Clue, Rule
from compat.explain.log import stated
from compat.explain.log.parsing import Log
from compat.explain.model import NOBODY, Diagnosis
from compat.explain.rules import attributes, binaries, calls, devices, messages, models, names
from compat.explain.timeline import Libraries
from compat.machine.packages import is_ml
from compat.machine.snapshot import Snapshot

LIMIT_MB = 512
_RANKS = {"high": 0, "medium": 1, "low": 2}
_MOST_MATCHES = 3  # of one rule, counted from the end
_MOST_REPEATS = 60
_MOST_DIAGNOSES = 4


@dataclass(frozen=True)
class Explanation:
    """`is_partial` says that release history was needed, and could not be had."""

    diagnoses: tuple[Diagnosis, ...]
    exception: str | None
    snapshot: Snapshot
    notes: tuple[str, ...]
    is_partial: bool

    @property
    def exit_code(self) -> ExitCode:
        if any(each.culprit != NOBODY for each in self.diagnoses):
            return ExitCode.PROBLEM_FOUND
        return ExitCode.COULD_NOT_TELL if self.is_partial and not self.diagnoses else ExitCode.FINE


def explain(text: str, libraries: Libraries, versions: Mapping[str, str] = {}) -> Explanation:
    """`versions` are known for certain, and replace any that the text states."""
    log = Log(text)
    snapshot = stated.snapshot_of(log)
    snapshot = replace(snapshot, packages={**snapshot.packages, **versions})
    found: list[tuple[tuple[int, ...], Diagnosis, Clue]] = []
    unavailable: dict[str, None] = {}
    explained = set()
    for rule, clue in _clues(log, snapshot, libraries):
        raised = log.raised_at(clue.match.start())
        if raised in explained or (log.raised and not raised and not rule.warning):
            continue
        try:
            diagnosis = rule.diagnose(clue)
        except UnavailableError as error:
            unavailable[f"Release history was not checked: {error}."] = None
            continue
        if diagnosis:
            explained |= {raised} - {None}
            is_aside = bool(log.raised and not raised)
            if is_aside and diagnosis.confidence == "high":
                diagnosis = replace(diagnosis, confidence="medium")
            # The last failure ended the run; within its chain, the first is the root.
            order = (_RANKS[diagnosis.confidence], is_aside, -raised.chain if raised else 0)
            found.append(((*order, raised.start if raised else 0), diagnosis, clue))
    found.sort(key=lambda each: each[0])
    diagnoses = [each for _, each, _ in found] or _from_versions(log, snapshot)
    root = (found and log.raised_at(found[0][2].match.start())) or next(reversed(log.raised), None)
    notes = [*unavailable, *libraries.notes]
    if found and root and log.raised[-1] not in explained and log.ends_otherwise_than(root):
        root, diagnoses = log.raised[-1], [replace(each, confidence="low") for each in diagnoses]
        notes.append("That error was handled. The run ended on another, which no rule knows.")
    if python := stated.python_that_ran(log, snapshot):
        notes.append(
            f"The report states Python {snapshot.python}, but Python {python} ran. Its other "
            "versions may be those of another environment too."
        )
    exception = log.message(root) if root else None
    return Explanation(_pruned(diagnoses), exception, snapshot, tuple(notes), bool(unavailable))


def _clues(log: Log, snapshot: Snapshot, libraries: Libraries) -> Iterator[tuple[Rule, Clue]]:
    """The specific rules come first: the first to explain an exception settles it."""
    kinds = (
        devices.RULES,
        messages.rules(),
        binaries.RULES,
        models.RULES,
        names.RULES,
        attributes.RULES,
        calls.RULES,
    )
    for rule in (rule for each in kinds for rule in each):
        matches = [*re.finditer(rule.pattern, log.flat)][-_MOST_REPEATS:]
        distinct: dict[str, re.Match[str]] = {}
        # Of a repeated message, the first that was raised has the traceback that matters.
        for setting in ("other", "exception"):
            distinct.update({m[0]: m for m in matches[::-1] if log.setting(m.start()) == setting})
        for match in list(distinct.values())[:_MOST_MATCHES]:
            yield rule, Clue(match, log, snapshot, libraries)


def _from_versions(log: Log, snapshot: Snapshot) -> list[Diagnosis]:
    """Beside an exception that no rule knows, a skew counts only if the stack failed to import."""
    last = log.frames[-1] if log.frames else None
    failed_to_import = last and last.function == "<module>" and is_ml(last.top)
    return list(devices.from_versions(snapshot)) if not log.raised or failed_to_import else []


def _pruned(diagnoses: list[Diagnosis]) -> tuple[Diagnosis, ...]:
    """A plain cause, such as running out of memory, is never joined by a blamed version."""
    if not diagnoses:
        return ()
    best = diagnoses[0]
    kept = (
        each
        for each in diagnoses
        if (each.culprit == NOBODY) == (best.culprit == NOBODY)
        and (each.confidence != "low" or best.confidence == "low")
    )
    distinct: dict[tuple[str, str], Diagnosis] = {}
    for each in kept:
        distinct.setdefault((each.code, each.culprit), each)
    return tuple(distinct.values())[:_MOST_DIAGNOSES]
