"""Holds a code base's needs against many releases, and drops the breaks that have no witness.

A *need* is one thing that the code relies on in a library: a name, a call, or a method that it
overrides. A *break* is one way in which a release fails a need. `History` downloads the releases,
and a `Judge` reads one of them without running it.

A *witness* of a break is a release that has the name and is free of that break. If every release
seems to lack a member or a patched name, the code must provide it in some way that its source does
not show, and nothing is reported.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from compat.errors import UnavailableError
from compat.wheels.archive import Archive
from compat.wheels.library import History
from compat.wheels.needs import Break, Judge, Need, NeedResult

_MOST_WORKERS = 4
# Outside the examined releases, a witness is sought in every fourth minor, to save downloads.
_WITNESS_STEP = 4

_Suspect = tuple[Need, Break]  # a break that needs a witness, with the need that it fails
_Outcomes = Mapping[Need, NeedResult]  # of one release


@dataclass(frozen=True)
class Judgement:
    """The ways in which each release fails a code base."""

    breaks: Mapping[str, list[tuple[Need, Break]]]  # for each release that was read, in order
    unreadable: Mapping[str, str]  # for each of the other releases, the reason


def judge_releases(history: History, versions: Sequence[str], needs: Sequence[Need]) -> Judgement:
    """Hold the needs against releases that are already downloaded."""
    outcomes, unreadable = _judge_in_parallel(history, versions, needs)
    breaks = {version: _breaks_in(of_release) for version, of_release in outcomes.items()}

    # Only a class's member or a patched name needs a witness. Any other break stands as it is.
    suspects = {
        (need, broken) for found in breaks.values() for need, broken in found if need.needs_witness
    }
    unwitnessed = _without_witness(suspects, outcomes.values())
    if unwitnessed:
        # A narrow range may lie wholly after a removal, so the witness may be outside it.
        further = _judge_other_releases(history, unwitnessed, already_judged=set(outcomes))
        unwitnessed = _without_witness(unwitnessed, further)

    confirmed = {
        version: [suspect for suspect in found if suspect not in unwitnessed]
        for version, found in breaks.items()
    }
    return Judgement(confirmed, unreadable)


def _breaks_in(outcomes: _Outcomes) -> list[tuple[Need, Break]]:
    return [(need, broken) for need, outcome in outcomes.items() for broken in outcome.breaks]


def _without_witness(suspects: set[_Suspect], releases: Iterable[_Outcomes]) -> set[_Suspect]:
    """Return the suspects for which none of these releases is a witness."""
    for outcomes in releases:
        suspects = {
            (need, broken) for need, broken in suspects if not outcomes[need].is_witness_for(broken)
        }
    return suspects


def _judge_other_releases(
    history: History, suspects: set[_Suspect], already_judged: set[str]
) -> Iterable[_Outcomes]:
    """Hold the suspects' needs against a sample of the recent releases, downloading those."""
    recent = history.minors()
    sample = dict.fromkeys([*recent[::_WITNESS_STEP], recent[-1]])
    others = [version for version in sample if version not in already_judged]
    failures = history.fetch(others)
    downloaded = [version for version in others if version not in failures]
    needs = list({need for need, _ in suspects})
    outcomes, _ = _judge_in_parallel(history, downloaded, needs)
    return outcomes.values()


def _judge_in_parallel(
    history: History, versions: Sequence[str], needs: Sequence[Need]
) -> tuple[dict[str, _Outcomes], dict[str, str]]:
    """Return the outcomes in each release that can be read, and the reason for each other one."""
    if not versions:
        return {}, {}
    # Parsing is bound by the CPU, so this takes processes. Their module is slow to import.
    from concurrent.futures import ProcessPoolExecutor

    worker_count = min(os.cpu_count() or 1, _MOST_WORKERS, len(versions))
    with ProcessPoolExecutor(worker_count) as pool:
        answers = list(pool.map(partial(_judge_one_release, needs), map(history.path, versions)))

    outcomes: dict[str, _Outcomes] = {}
    unreadable: dict[str, str] = {}
    for version, answer in zip(versions, answers, strict=True):
        if isinstance(answer, str):
            unreadable[version] = answer
        else:
            outcomes[version] = dict(zip(needs, answer, strict=True))
    return outcomes, unreadable


def _judge_one_release(needs: Sequence[Need], release_file: Path) -> list[NeedResult] | str:
    """Return the outcome of each need, or why the release cannot be read. A worker runs this."""
    judge = Judge(Archive(release_file))
    try:
        return [judge.outcome(need) for need in needs]
    except UnavailableError as error:
        return str(error)
