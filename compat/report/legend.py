"""Ranks cells by how much they should worry a reader, and gives each its mark in a grid."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from compat.results.model import Cell


class State(Enum):
    """A cell's status, or `KNOWN` if it is red for a known cause. They go from worst to best."""

    ERROR = "error"
    MISMATCH = "mismatch"  # it ran, and the numbers are wrong
    NOT_RUN = "not-run"  # the fault is compat's or the machine's, so nothing is known
    KNOWN = "known"
    UNRESOLVABLE = "unresolvable"  # the versions cannot be installed together
    PASS = "pass"
    # After a pass, so that a model for which a release declines one check still shows as passing.
    UNSUPPORTED = "unsupported"


_RANKS = {state: rank for rank, state in enumerate(State)}


def state_of(cell: Cell) -> State:
    """Return the state of one cell."""
    return State.KNOWN if cell.status.is_red and cell.known else State(cell.status.value)


def rank_of(cell: Cell) -> int:
    """Return a number that sorts the worst cells first."""
    return _RANKS[state_of(cell)]


def worst_of(cells: Iterable[Cell]) -> Cell:
    """Return the first of the cells whose state is worst."""
    return min(cells, key=rank_of)


@dataclass(frozen=True)
class LegendEntry:
    """How one state is shown. Its mark is the word in a grid, and has to read without colour."""

    mark: str
    meaning: str

    def __str__(self) -> str:
        return f"{self.mark}: {self.meaning}"


LEGEND = {
    State.ERROR: LegendEntry("ERROR", "raised, crashed or hung"),
    State.MISMATCH: LegendEntry("WRONG", "wrong numbers"),
    State.NOT_RUN: LegendEntry("?", "not run"),
    State.KNOWN: LegendEntry("known", "red, with a known cause"),
    State.UNRESOLVABLE: LegendEntry("conflict", "cannot be installed together"),
    State.PASS: LegendEntry("ok", "passed"),
    State.UNSUPPORTED: LegendEntry("-", "declined by the release"),
}
# This follows the mark of an emulated result, which must never look like a measured one.
EMULATED_SIGN = "~"
EMULATED_LEGEND = f"{EMULATED_SIGN} emulated: flash-attn's Python code ran over a plain CPU kernel"
