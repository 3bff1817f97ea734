"""Gives the mark and the meaning that every report shows for each state of a cell."""

from dataclasses import dataclass

from compat.report.states import State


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
