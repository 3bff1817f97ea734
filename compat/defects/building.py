"""Sums a sweep's results up as a ledger. `ledger.py` explains its rows, tracks and faults.

The input is the sweep's *timeline*, which has the same rows. Each holds a *spot* for each release,
with the *cells* of the checks that ran there.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from compat.annotate import timeline as timelines
from compat.annotate.timeline import Timeline
from compat.chronicle.labelling import Labeller
from compat.defects.causes import PASSING_CHANGE, causes_of, mark_of
from compat.defects.ledger import CHECKED, RED, Cause, Fault, Ledger, Mark, Model, Row
from compat.facts import model_support, ranges
from compat.results.model import Cell, Results
from compat_harness import checks
from compat_harness.fingerprint import Fingerprint
from compat_harness.models.families import Family, built_in
from compat_harness.versions import is_version

_NO_OUTPUTS = "."
_BADNESS = {mark.value: rank for rank, mark in enumerate(Mark)}
# A fault that these checks find lies in the very outputs that a fingerprint sums up.
_CHECKS_OF_OUTPUTS = ("forward", "golden", "parity")


def ledger_of(results: Results, timeline: Timeline) -> Ledger:
    """Return the ledger of these results."""
    builder = _Builder(results, timeline)
    models = [builder.model_of(family, rows) for family, rows in timeline.families.items()]
    causes = list(builder.causes)
    return Ledger(timeline.axis, timeline.releases, causes, models, _scope_of(results.cells))


class _Builder:
    """Makes a ledger's models, and numbers the causes as it meets them."""

    def __init__(self, results: Results, timeline: Timeline) -> None:
        self.causes: dict[Cause, int] = {}
        self._package = timeline.axis
        self._releases = timeline.releases
        self._environments = {one.id: one for one in results.environments}
        self._real_weights = {name for one in results.environments for name in one.revisions}
        self._labeller = Labeller()

    def model_of(self, name: str, timeline_rows: Sequence[timelines.Row]) -> Model:
        """Return one family's part of the ledger."""
        rows = [self._row_of(row) for row in timeline_rows]
        # No folder of this package is a model, so a name can only mean one of compat's own.
        family = None if name in self._real_weights else built_in(name, Path(__file__).parent)
        swept = [check for row in rows for check in row.tracks]
        return Model(
            family=name,
            model_type=family.model_type if family else "",
            is_shipped=bool(family and family.is_frozen),
            checks=list(dict.fromkeys([*_checks_for(family), *swept])),
            lacking="".join("x" if self._lacks(one, family) else "." for one in self._releases),
            rows=rows,
        )

    def _lacks(self, release: str, family: Family | None) -> bool:
        if family is None or self._package != "transformers" or not is_version(release):
            return False
        support = model_support.support(family.model_type, release)
        is_listed = family.model_type in model_support.types()
        return is_listed and support is not None and not support.known

    def _row_of(self, row: timelines.Row) -> Row:
        tracks: dict[str, list[str]] = {}
        sightings: dict[Cause, list[tuple[int, str]]] = {}  # a release's position, and a check
        fingerprints: dict[int, Fingerprint] = {}
        is_emulated = False
        for position, cell in self._cells_in(row):
            track = tracks.setdefault(cell.check, [Mark.NO_CELL.value] * len(self._releases))
            track[position] = min(track[position], mark_of(cell).value, key=_BADNESS.__getitem__)
            for cause in causes_of(cell, self._environments[cell.environment], self._labeller):
                sightings.setdefault(cause, []).append((position, cell.check))
            if cell.fingerprint and cell.check == "forward":
                fingerprints[position] = cell.fingerprint
            is_emulated |= cell.evidence == "emulated" and cell.status.ran

        outputs = _lettered(fingerprints, len(self._releases))
        for position in _passing_changes(outputs):
            of_outputs = [tracks[name][position] for name in _CHECKS_OF_OUTPUTS if name in tracks]
            if not any(mark in RED for mark in of_outputs):
                tracks["forward"][position] = Mark.CHANGED.value
                sightings.setdefault(PASSING_CHANGE, []).append((position, "forward"))

        joined = {check: "".join(tracks[check]) for check in sorted(tracks, key=_order_of)}
        faults = [self._fault_of(cause, seen, joined) for cause, seen in sightings.items()]
        return Row(row.family, row.lane.label, is_emulated, joined, outputs, faults)

    def _cells_in(self, row: timelines.Row) -> Iterator[tuple[int, Cell]]:
        for position, release in enumerate(self._releases):
            if release in row.spots:
                yield from ((position, cell) for cell in row.spots[release].cells)

    def _fault_of(self, cause: Cause, seen: list[tuple[int, str]], tracks: dict[str, str]) -> Fault:
        """Return a cause's fault. A range runs on through releases in which its checks are mute."""
        positions = sorted({position for position, _ in seen})
        failing = {check for _, check in seen}
        names = [check for check in tracks if check in failing]
        examined = [
            release
            for position, release in enumerate(self._releases)
            if any(tracks[check][position] in CHECKED for check in names)
        ]
        runs = ranges.runs({self._releases[position] for position in positions}, examined)
        index = self._releases.index
        spanned = sum(index(run[-1]) - index(run[0]) + 1 for run in runs)
        number = self.causes.setdefault(cause, len(self.causes))
        span = ", ".join(map(ranges.span, runs))
        return Fault(number, names, positions, span, unchecked=spanned - len(positions))


def _order_of(check: str) -> int:
    """Return a sort key: compat's checks in their usual order, and then a project's tests."""
    names = checks.check_names()
    return names.index(check) if check in names else len(names)


def _checks_for(family: Family | None) -> list[str]:
    """Return the checks that a model's user might wish to have seen."""
    if family is None:
        return []
    # A type's tiny checkpoint has no tokenizer, but the real ones do.
    reads_text = family.task_class is not None and family.task_class.name != "image"
    return [
        name
        for check in checks.all_checks()
        if check.applies_to(family) or (check.name == "tokenizer" and reads_text)
        for name in check.cell_names
    ]


def _lettered(fingerprints: dict[int, Fingerprint], length: int) -> str:
    """Return a letter for each release's outputs. Only those from the newest weights compare."""
    letters = [_NO_OUTPUTS] * length
    distinct: list[Fingerprint] = []
    for position, fingerprint in fingerprints.items():
        if fingerprint.basis != fingerprints[max(fingerprints)].basis:
            continue
        equal = (
            number for number, other in enumerate(distinct) if not fingerprint.differs_from(other)
        )
        number = next(equal, len(distinct))
        if number == len(distinct):
            distinct.append(fingerprint)
        letters[position] = chr(ord("a") + number)
    return "".join(letters)


def _passing_changes(outputs: str) -> Iterator[int]:
    """Yield the releases whose outputs differ from those on both sides, where those agree."""
    measured = [position for position, letter in enumerate(outputs) if letter != _NO_OUTPUTS]
    stretches = [list(same) for _, same in groupby(measured, key=outputs.__getitem__)]
    position = 1
    while position < len(stretches) - 1:
        before, stretch, after = stretches[position - 1 : position + 2]
        if outputs[before[0]] == outputs[after[0]]:
            yield from stretch
            position += 1  # the stretch that undoes a change is none itself
        position += 1


def _scope_of(cells: Sequence[Cell]) -> str:
    """Return a sentence on where the cells ran, which bounds all that they can show."""
    setups = {(cell.device, cell.dtype, cell.evidence) for cell in cells if cell.status.ran}
    if not setups:
        return "No check ran."
    devices = sorted({"a CPU" if device == "cpu" else device for device, _, _ in setups})
    dtypes = sorted({dtype for _, dtype, _ in setups if dtype})
    scope = f"The checks ran only on {' and '.join(devices)}"
    if dtypes:
        scope += f", in {' and '.join(dtypes)}"
    if any(evidence == "emulated" for _, _, evidence in setups):
        scope += ", and flash-attn was emulated"
    return f"{scope}."
