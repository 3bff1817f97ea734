"""A scan, as an outline and as JSON."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from compat.facts import ranges
from compat.report.text.outline import Entry, Outline, Section
from compat.report.text.wording import counted, listed
from compat.scan.scanning import Finding, Scan

_MOST_PLACES = 4


def as_json(scan: Scan) -> dict[str, Any]:
    return {
        "package": scan.package,
        "examined": scan.examined,
        "clean": scan.clean,
        "requirement": scan.requirement,
        "declared": scan.declared and str(scan.declared),
        "findings": [
            {
                "symbol": each.symbol,
                "file": place.file,
                "line": place.line,
                "kind": each.kind.value,
                "argument": each.argument,
                "broken_in": each.broken_in,
                "hint": each.hint or None,
            }
            for each in scan.findings
            for place in each.places
        ],
        "guarded": scan.guarded,
        "skipped": [{"file": file, "reason": why} for file, why in scan.skipped.items()],
        "unchecked": [{"version": v, "reason": why} for v, why in scan.unchecked.items()],
        "notes": scan.notes,
    }


def as_outline(scan: Scan) -> Outline:
    admitted = set(scan.admitted_and_broken)
    inside = [each for each in scan.findings if admitted.intersection(each.broken_in)]
    outside = [each for each in scan.findings if each not in inside]
    is_bounded = scan.declared is not None and bool(str(scan.declared))
    return Outline(
        _headline(scan),
        list(_notes(scan)),
        [
            Section("Timeline", list(_timeline(scan)) if scan.uses else []),
            Section("Breaks" + " in that range" * is_bounded, [_entry(f, scan) for f in inside]),
            Section("Breaks outside that range", [_entry(each, scan) for each in outside]),
            Section("Skipped", [Entry(f"{file}: {why}") for file, why in scan.skipped.items()]),
        ],
    )


def _headline(scan: Scan) -> str:
    if not scan.files:
        return "No file could be read."
    if not scan.uses:
        return f"No unguarded use of {scan.package} was found."
    if scan.requirement is None:
        return f"No release of {scan.package} that was examined has all that this code needs."
    return f"Nothing missing in {scan.package}{scan.requirement}"


def _notes(scan: Scan) -> Iterator[str]:
    broken = scan.admitted_and_broken
    verdict = f"admits {counted(len(broken), 'broken release')}: {listed(broken, 4)}"
    if scan.declared and str(scan.declared):
        verdict = verdict if broken else "admits no broken release that was examined"
        if not any(map(scan.admits, [*scan.examined, *scan.unchecked])):
            verdict = "admits no release that the index has"
        yield f"The range {scan.declared} ({scan.declared.origin}) {verdict}."
    elif broken:
        yield f"No bounds on {scan.package} were found, so the project {verdict}."
    if scan.examined:
        yield (
            f"Read {counted(scan.files, 'file')} against {counted(len(scan.examined), 'release')}, "
            f"{' to '.join(dict.fromkeys([scan.examined[0], scan.examined[-1]]))}. "
            "Nothing was run, so a release with nothing missing may still fail."
        )
    left_out = [counted(scan.guarded, "guarded use")] * bool(scan.guarded)
    left_out += [f"{counted(len(scan.skipped), 'file')} that could not be read"] * bool(
        scan.skipped
    )
    if left_out:
        yield f"Left out: {' and '.join(left_out)}."
    for why, versions in groupby(scan.unchecked, key=scan.unchecked.get):
        yield f"Not checked: {listed(list(versions), 4)} ({why})."
    yield from scan.notes


def _timeline(scan: Scan) -> Iterator[Entry]:
    def breaks(version: str) -> int:
        return sum(version in each.broken_in for each in scan.findings)

    for count, group in groupby(scan.examined, key=breaks):
        run = list(group)
        span = run[0] + f" to {run[-1]}" * (len(run) > 1)
        state = f"{'x' * min(count, 30)} {counted(count, 'break')}" if count else "nothing missing"
        yield Entry(f"{span:<18}  {state}")


def _entry(finding: Finding, scan: Scan) -> Entry:
    places = [f"{each.file}:{each.line}" for each in finding.places]
    extra = len(places) - _MOST_PLACES
    when = ranges.in_words(finding.broken_in, scan.examined)
    return Entry(
        finding.symbol,
        [*places[:_MOST_PLACES], *[f"and {extra} more"] * (extra > 0)],
        [f"{finding.kind.value}, broken {when}" + f": {finding.hint}" * bool(finding.hint)],
    )
