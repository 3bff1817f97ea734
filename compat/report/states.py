"""Ranks cells by how much they should worry a reader, so that the worst can stand for several.

A cell is the result of one check on one model in one environment. Its state is its status, with
one addition: a cell that raised or gave wrong numbers for a known cause has a state of its own.
"""

from collections.abc import Iterable
from enum import Enum

from compat.results.model import Cell


class State(Enum):
    """These are the states, from worst to best. All but `KNOWN` have a status of the same value."""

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
    # A red status is an error or a mismatch. `known` is the reason why it was expected.
    return State.KNOWN if cell.status.is_red and cell.known else State(cell.status.value)


def rank_of(cell: Cell) -> int:
    """Return a number that sorts the worst cells first."""
    return _RANKS[state_of(cell)]


def worst_of(cells: Iterable[Cell]) -> Cell:
    """Return the first of the cells whose state is worst."""
    return min(cells, key=rank_of)
