"""Holds what a code base needs against each release of a library."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from compat.errors import ExitCode, InputError, UnavailableError
from compat.facts import ranges
from compat.history import hints
from compat.history.archive import Archive
from compat.history.library import History
from compat.history.needs import Break, Judge, Kind, Need, Outcome
from compat.scan import declared
from compat.scan.declared import Declared
from compat.scan.project import Project
from compat.scan.survey import Place, survey

_MOST_WORKERS = 4
_WITNESS_STEP = 4


@dataclass(frozen=True)
class Finding:
    symbol: str
    kind: Kind
    argument: str | None
    places: tuple[Place, ...]
    broken_in: tuple[str, ...]
    hint: str


@dataclass(frozen=True)
class Scan:
    package: str
    examined: tuple[str, ...]
    clean: tuple[str, ...]
    requirement: str | None
    findings: tuple[Finding, ...]
    declared: Declared | None
    files: int
    uses: int
    guarded: int
    skipped: Mapping[str, str]
    unchecked: Mapping[str, str]
    notes: tuple[str, ...]

    def admits(self, version: str) -> bool:
        return self.declared is None or self.declared.admits(version)

    @property
    def admitted_and_broken(self) -> list[str]:
        return [each for each in self.examined if each not in self.clean and self.admits(each)]

    @property
    def exit_code(self) -> ExitCode:
        if self.admitted_and_broken:
            return ExitCode.PROBLEM_FOUND
        is_blind = any(map(self.admits, self.unchecked)) or not any(map(self.admits, self.examined))
        return ExitCode.COULD_NOT_TELL if is_blind or not self.files else ExitCode.FINE


def scan(path: Path, history: History, versions: SpecifierSet | None) -> Scan:
    package = history.package
    guess = frozenset([package.replace("-", "_")])
    Project(path, guess)  # a wrong path is refused before anything is downloaded
    if versions is None:
        stated = declared.find(path, package)
        wanted = _with_declared(history, stated)
    else:
        stated, wanted = Declared((versions,), "--versions"), history.minors(versions)
    if not wanted:
        raise InputError(f"--versions: no release of {package} is in the range {versions}")
    unchecked = history.fetch(wanted)
    if len(unchecked) == len(wanted):
        raise UnavailableError(f"no release of {package} could be read: {unchecked[wanted[-1]]}")
    here = [each for each in wanted if each not in unchecked]
    libraries = Archive(history.path(here[-1])).tops - {"tests", "test", "examples"}
    project = Project(path, libraries)
    needs, guarded = survey(project, package, libraries)
    outcomes = _judged(history, here, list(needs), unchecked)
    findings = _findings(history, needs, outcomes, _unwitnessed(history, list(needs), outcomes))
    broken = {version for each in findings for version in each.broken_in}
    clean = tuple(each for each in outcomes if each not in broken)
    known = sorted({*wanted, *_other_minors(history, wanted)}, key=Version)
    is_pin = len(wanted) == 1 and clean
    requirement = f"=={clean[0]}" if is_pin else ranges.requirement(clean, known)
    return Scan(
        package,
        tuple(outcomes),
        clean,
        requirement,
        findings,
        stated,
        len(project.files) - len(project.skipped),
        sum(map(len, needs.values())),
        guarded,
        project.skipped,
        unchecked,
        tuple(history.notes),
    )


def _other_minors(history: History, wanted: Sequence[str]) -> list[str]:
    taken = {Version(each).release[:2] for each in wanted}
    return [v for v in history.minors(SpecifierSet()) if Version(v).release[:2] not in taken]


def _with_declared(history: History, stated: Declared | None) -> list[str]:
    """A declared range may end inside a minor, or lie before the usual releases."""
    usual = history.minors()
    admitted = [v for each in (stated.ranges if stated else ()) for v in history.minors(each)]
    recent = [v for v in admitted if Version(v).release[:2] >= Version(usual[0]).release[:2]]
    return sorted({*usual, *(recent or admitted[-1:])}, key=Version)


def _judge(needs: Sequence[Need], path: Path) -> list[Outcome] | str:
    judge = Judge(Archive(path))
    try:
        return [judge.outcome(each) for each in needs]
    except UnavailableError as error:
        return str(error)


def _judged(
    history: History, versions: Sequence[str], needs: Sequence[Need], unchecked: dict[str, str]
) -> dict[str, list[Outcome]]:
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(min(os.cpu_count() or 1, _MOST_WORKERS, len(versions) or 1)) as pool:
        found = pool.map(partial(_judge, needs), map(history.path, versions))
        answers = dict(zip(versions, found, strict=True))
    unchecked.update({k: v for k, v in answers.items() if isinstance(v, str)})
    return {k: v for k, v in answers.items() if not isinstance(v, str)}


def _unwitnessed(
    history: History, needs: Sequence[Need], outcomes: Mapping[str, list[Outcome]]
) -> set[tuple[Need, Break]]:
    """Breaks that no release is free of. The code must get by in some way that we cannot see."""
    doubtful = {
        (need, each)
        for need, *row in zip(needs, *outcomes.values(), strict=True)
        if need.needs_witness
        for each in {each for outcome in row for each in outcome.breaks}
        if not any(outcome.is_witness_for(each) for outcome in row)
    }
    usual = history.minors()
    others = [v for v in dict.fromkeys([*usual[::_WITNESS_STEP], usual[-1]]) if v not in outcomes]
    if not doubtful or not others:
        return doubtful
    absent, asked = history.fetch(others), list(doubtful)
    further = _judged(history, [v for v in others if v not in absent], [n for n, _ in asked], {})
    return {
        (need, each)
        for (need, each), *row in zip(asked, *further.values(), strict=True)
        if not any(outcome.is_witness_for(each) for outcome in row)
    }


def _findings(
    history: History,
    needs: Mapping[Need, list[Place]],
    outcomes: Mapping[str, list[Outcome]],
    unwitnessed: set[tuple[Need, Break]],
) -> tuple[Finding, ...]:
    broken: dict[Break, dict[Place, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for version, answers in outcomes.items():
        for (need, places), outcome in zip(needs.items(), answers, strict=True):
            for each in (e for e in outcome.breaks if (need, e) not in unwitnessed):
                for place in places:
                    broken[each][place][version] = None
    groups: dict[tuple[Break, tuple[str, ...]], list[Place]] = defaultdict(list)
    for each, where in broken.items():
        for place, versions in where.items():
            groups[each, tuple(versions)].append(place)
    examined = list(outcomes)
    archive_of = cache(history.archive)
    findings = []
    # One release at a time is searched for hints, since its whole source is then in memory.
    for (each, versions_broken), places in sorted(groups.items(), key=lambda g: g[0][1][-1]):
        newest = versions_broken[-1]
        is_gone = newest == examined[-1] or versions_broken[0] != examined[0]
        hint = _hint(each, archive_of(newest) if is_gone else None)
        argument = each.rejection.argument if each.rejection else None
        argument = None if each.rejection and each.rejection.kind == "too-many" else argument
        findings.append(
            Finding(each.symbol, each.kind, argument, tuple(sorted(places)), versions_broken, hint)
        )
    return tuple(sorted(findings, key=lambda f: (Version(f.broken_in[0]), f.places, f.symbol)))


def _hint(each: Break, archive: Archive | None) -> str:
    is_own = each.kind in (Kind.OVERRIDE, Kind.PATCH)
    problem = hints.described(each.target, each.rejection, is_own=is_own)
    if archive is None or (is_own and each.rejection):
        return problem
    return "; ".join(filter(None, [problem, hints.successor(archive, each.target, each.rejection)]))
