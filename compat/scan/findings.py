"""Groups the breaks of all releases into findings, and gives each finding a hint."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from packaging.version import Version

from compat.scan.judging import Judgement
from compat.scan.result import BrokenUse, SourceLine
from compat.scan.survey import Survey
from compat.wheels import hints
from compat.wheels.archive import Archive
from compat.wheels.library import History
from compat.wheels.needs import Break, UseKind


@dataclass(frozen=True)
class _Unhinted:
    """One break, with the places that it hits in exactly the same releases."""

    broken: Break
    versions: tuple[str, ...]
    places: tuple[SourceLine, ...]


def findings_of(judgement: Judgement, survey: Survey, history: History) -> tuple[BrokenUse, ...]:
    """Return the findings of a scan, ordered by the first release that each one breaks."""
    examined = list(judgement.breaks)
    open_release = cache(history.archive)
    groups = _group_breaks(judgement, survey)
    # The search for a hint loads the whole source of a release, and only one is kept in memory.
    groups.sort(key=lambda group: group.versions[-1])

    findings = []
    for group in groups:
        newest_broken = group.versions[-1]
        archive = None if _was_only_added_later(group, examined) else open_release(newest_broken)
        findings.append(
            BrokenUse(
                symbol=group.broken.symbol,
                kind=group.broken.kind,
                argument=_argument_at_fault(group.broken),
                places=group.places,
                broken_in=group.versions,
                hint=_hint(group.broken, archive),
            )
        )
    return tuple(sorted(findings, key=_reading_order))


def _group_breaks(judgement: Judgement, survey: Survey) -> list[_Unhinted]:
    """Return one group for each break and each set of releases in which it hits some place."""
    versions_hit: dict[Break, dict[SourceLine, list[str]]] = defaultdict(lambda: defaultdict(list))
    for version, breaks in judgement.breaks.items():
        failed = {need for need, _ in breaks}
        for need, broken in breaks:
            for site in survey.sites_by_need.get(need, ()):
                if all(attempt & failed for attempt in site.attempts):
                    versions_hit[broken][site.place].append(version)

    groups = []
    for broken, versions_by_place in versions_hit.items():
        places_by_versions: dict[tuple[str, ...], list[SourceLine]] = defaultdict(list)
        for place, versions in versions_by_place.items():
            # Two uses on one line can have the same break, which lists a release twice.
            places_by_versions[tuple(dict.fromkeys(versions))].append(place)
        for distinct_versions, places in places_by_versions.items():
            groups.append(_Unhinted(broken, distinct_versions, tuple(sorted(places))))
    return groups


def _was_only_added_later(group: _Unhinted, examined: Sequence[str]) -> bool:
    """Say whether the oldest release is broken and the newest is not: there is no successor."""
    return group.versions[0] == examined[0] and group.versions[-1] != examined[-1]


def _argument_at_fault(broken: Break) -> str | None:
    if broken.rejection is None or broken.rejection.kind == "too-many":  # a count, not a name
        return None
    return broken.rejection.argument


def _hint(broken: Break, archive: Archive | None) -> str:
    """Say what is wrong with a call, and what the release in `archive` offers instead."""
    phrases = []
    if broken.rejection:
        by_own_code = broken.kind in (UseKind.OVERRIDE, UseKind.PATCH)
        fault = hints.describe_rejection(broken.target, broken.rejection, by_own_code=by_own_code)
        if by_own_code:
            return fault  # the library lacks nothing, so there is no successor to look for
        phrases.append(fault)
    if archive and (successor := hints.successor(archive, broken.target, broken.rejection)):
        phrases.append(successor)
    return "; ".join(phrases)


def _reading_order(finding: BrokenUse) -> tuple[Version, tuple[SourceLine, ...], str]:
    return Version(finding.broken_in[0]), finding.places, finding.symbol
