"""Finds, for a cell of one run, the cell of another run that it is to be compared with."""

from collections.abc import Iterator, Mapping
from functools import cache

from packaging.version import InvalidVersion, Version

from compat.results.model import Cell, Results
from compat_harness.cells import NO_TESTS, PROJECT_TESTS, Case, Status
from compat_harness.checks import is_built_in

Pins = frozenset[tuple[str, str]]


def pins_of(cell: Cell) -> Pins:
    return frozenset(cell.pins.items())


class Run:
    """One side's cells, by pins and case."""

    def __init__(self, results: Results) -> None:
        self.cells: dict[Pins, dict[Case, list[Cell]]] = {}
        for cell in results.cells:
            self.cells.setdefault(pins_of(cell), {}).setdefault(cell.case, []).append(cell)
        self._ranked: dict[Pins, list[Pins]] = {}

    def counterpart(self, cell: Cell, pins: Pins) -> Cell | None:
        """The same cell at `pins`, or whatever kept it from existing there."""
        cases = self.cells.get(pins, {})
        for case in (cell.case, *_containers(cell.case)):
            for found in cases.get(case, ()):
                # An environment that was never built does not know its device.
                unbuilt = found.status in (Status.NOT_RUN, Status.UNRESOLVABLE)
                stands_in = found.status is not Status.PASS and found.detail != NO_TESTS
                if (found.device == cell.device or unbuilt) and (case == cell.case or stands_in):
                    return found
        return None

    def at_or_below(self, pins: Pins) -> Iterator[Pins]:
        """These very pins; then those with the fewest axes moved, the newest first."""
        if pins in self.cells:
            yield pins
        if pins not in self._ranked:
            wanted = dict(pins)
            lower = [each for each in self.cells if each != pins and _is_below(dict(each), wanted)]
            lower.sort(key=lambda each: [_version(v) for _, v in sorted(each)], reverse=True)
            self._ranked[pins] = sorted(lower, key=lambda each: len(dict(each ^ pins)))
        yield from self._ranked[pins]


def _containers(case: Case) -> Iterator[Case]:
    """A test has no cell when its class, its file or the whole project cannot be collected."""
    if not is_built_in(case.check):
        name = case.check.partition("[")[0]
        while name := name[: max(name.rfind("::"), name.rfind("/"), 0)]:
            yield Case("", "", "", name)
        yield Case(case.family, case.attention, case.dtype, PROJECT_TESTS.check)
        yield PROJECT_TESTS


def _is_below(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    return all(_version(old[name]) <= _version(new[name]) for name in old.keys() & new.keys())


@cache
def _version(text: str) -> Version:
    try:
        return Version(Version(text).public)
    except InvalidVersion:
        return Version("0")
