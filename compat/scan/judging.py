"""Holds a code base's needs against many releases, and drops the breaks that none confirms."""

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
# Outside the examined releases, only every fourth minor is asked to confirm, to save downloads.
_SAMPLE_STEP = 4

_Suspect = tuple[Need, Break]  # a break that needs confirming, with the need that it fails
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

    suspects = {
        (need, broken)
        for found in breaks.values()
        for need, broken in found
        if need.needs_confirming
    }
    unconfirmed = _unconfirmed(suspects, outcomes.values())
    if unconfirmed:
        # A narrow range may lie wholly after a removal, so only a release outside it can confirm.
        further = _judge_other_releases(history, unconfirmed, already_judged=set(outcomes))
        unconfirmed = _unconfirmed(unconfirmed, further)

    confirmed = {
        version: [suspect for suspect in found if suspect not in unconfirmed]
        for version, found in breaks.items()
    }
    return Judgement(confirmed, unreadable)


def _breaks_in(outcomes: _Outcomes) -> list[tuple[Need, Break]]:
    return [(need, broken) for need, outcome in outcomes.items() for broken in outcome.breaks]


def _unconfirmed(suspects: set[_Suspect], releases: Iterable[_Outcomes]) -> set[_Suspect]:
    for outcomes in releases:
        suspects = {
            (need, broken) for need, broken in suspects if not outcomes[need].confirms(broken)
        }
    return suspects


def _judge_other_releases(
    history: History, suspects: set[_Suspect], already_judged: set[str]
) -> Iterable[_Outcomes]:
    """Hold the suspects' needs against a sample of the recent releases, downloading those."""
    recent = history.minors()
    sample = dict.fromkeys([*recent[::_SAMPLE_STEP], recent[-1]])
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
