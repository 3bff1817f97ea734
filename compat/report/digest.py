"""Results arranged for reading: a headline, the cells that need attention, and a grid."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from compat.annotate.predictions import Outlook, outlooks
from compat.errors import ExitCode
from compat.report.text.wording import listed
from compat.results.model import Cell, Environment, Results
from compat_harness.cells import PROJECT_TESTS, Status, dtypes_for
from compat_harness.checks import is_built_in

_RERUN_FOLDER = "compat-results/rerun"  # so that a rerun does not replace the whole sweep
# What a group of cells shows, worst first: the state, its mark, and its meaning.
LEGEND = {
    "error": ("ERROR", "raised, crashed or hung"),
    "mismatch": ("WRONG", "wrong numbers"),
    "not-run": ("?", "not run"),
    "known": ("known", "red, with a known cause"),
    "unresolvable": ("conflict", "cannot be installed together"),
    "pass": ("ok", "passed"),
    "unsupported": ("-", "declined by the release"),
}
EMULATED_SIGN = "~"
EMULATED = "emulated: flash-attn's Python code ran over a plain CPU kernel"
_RANK = {state: rank for rank, state in enumerate(LEGEND)}


def state_of(cell: Cell) -> str:
    return "known" if cell.status.is_red and cell.known else cell.status.value


def _distinct(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))


@dataclass(frozen=True)
class Column:
    """An environment, labelled by what sets it apart from the others."""

    environment: Environment
    parts: dict[str, str]

    @property
    def label(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self.parts.items())


@dataclass(frozen=True)
class Group:
    """Cells of one environment that are shown as one."""

    column: Column
    cells: list[Cell]

    @cached_property
    def worst(self) -> Cell:
        return min(self.cells, key=lambda cell: _RANK[state_of(cell)])

    @property
    def state(self) -> str:
        return state_of(self.worst)

    @property
    def mark(self) -> str:
        return LEGEND[self.state][0] + EMULATED_SIGN * self.is_emulated

    @property
    def is_emulated(self) -> bool:
        return any(cell.evidence == "emulated" and cell.status.ran for cell in self.cells)

    @property
    def subject(self) -> str:
        families = _distinct(cell.family for cell in self.cells if cell.family)
        paths = _distinct(cell.attention for cell in self.cells)
        dtypes = _distinct(cell.dtype for cell in self.cells)
        named = ", ".join(families) if len(families) <= 3 else f"{len(families)} families"
        words = [named, "/".join(filter(None, paths)), *([] if dtypes == ["float32"] else dtypes)]
        return " ".join(filter(None, words)) or "project"

    @property
    def checks(self) -> list[str]:
        return _distinct(cell.check for cell in self.cells)

    @property
    def rerun(self) -> str:
        """A command that runs these cells again."""
        words = ["compat", "run", *self.column.environment.rerun]
        for key in ("family", "attention", "dtype"):
            values = _distinct(filter(None, (getattr(cell, key) for cell in self.cells)))
            words += [f"--{key}", ",".join(values)] * bool(values)
        built_in = [check for check in self.checks if is_built_in(check)]
        if built_in == self.checks:
            words += ["--check", ",".join(built_in)]
        elif not built_in and PROJECT_TESTS.check not in self.checks:
            words += [word for test in self.checks for word in ("--test", test)]
        return " ".join(map(_quoted, [*words, "--out", _RERUN_FOLDER]))


def _quoted(word: str) -> str:
    return f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word)


class Digest:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.columns = _columns(results.environments)
        self._column_of = {column.environment.id: column for column in self.columns}

    @property
    def headline(self) -> str:
        cells, counts = self.results.cells, self.results.counts
        known = sum(state_of(cell) == "known" for cell in cells)
        if self.results.exit_code is ExitCode.PROBLEM_FOUND:
            unexpected = sum(cell.is_unexpected for cell in cells)
            return f"{_cells(unexpected)} red with no known cause."
        if missing := self.results.missing_shards:
            return f"Could not tell: shard {listed(missing)} is missing."
        if counts[Status.NOT_RUN]:
            return f"Could not tell: {_cells(counts[Status.NOT_RUN])} not run."
        if self.results.exit_code is ExitCode.COULD_NOT_TELL:
            return "Could not tell: nothing ran."
        if known:
            return f"No new faults. {_cells(known)} red with a known cause."
        return "Every cell that ran passed."

    @property
    def tally(self) -> str:
        counts = self.results.counts
        parts = ", ".join(f"{counts[status]:,} {status}" for status in Status if counts[status])
        how = _distinct(f"{c.evidence} on {c.device}" for c in self.results.cells if c.status.ran)
        missing = self.results.missing_shards
        notes = [
            parts or "no cells",
            ", ".join(how),
            f"no shard {listed(missing)}" if missing else "",
        ]
        return "; ".join(note for note in notes if note)

    @property
    def problems(self) -> list[Group]:
        """Cells that neither passed nor were declined, grouped by cause, the worst first."""
        groups: dict[object, Group] = {}
        for cell in self.results.cells:
            if cell.status not in (Status.PASS, Status.UNSUPPORTED):
                wrong = cell.status is Status.MISMATCH
                cause = (cell.family, cell.attention, cell.dtype) if wrong else cell.detail
                self._add(groups, (cell.environment, cell.status, cell.known, cause), cell)
        return sorted(groups.values(), key=lambda group: _RANK[group.state])

    @cached_property
    def grid(self) -> dict[str, list[Group | None]]:
        """For each family, path and dtype, one group per column."""
        name_dtype = any(
            cell.dtype not in ("", *dtypes_for(cell.attention, ["float32"]))
            for cell in self.results.cells
        )
        rows: dict[str, dict[object, Group]] = {}
        for cell in self.results.cells:
            words = [cell.family, cell.attention, cell.dtype * name_dtype]
            label = " ".join(filter(None, words)) or "project"
            self._add(rows.setdefault(label, {}), cell.environment, cell)
        return {
            label: [row.get(column.environment.id) for column in self.columns]
            for label, row in rows.items()
        }

    @property
    def overridden(self) -> list[str]:
        return _distinct(note for each in self.results.environments for note in each.overridden)

    @cached_property
    def outlooks(self) -> list[Outlook]:
        return outlooks(self.results)

    @property
    def contradictions(self) -> list[str]:
        return [
            f"{each.prediction.family} {each.prediction.attention} on {each.prediction.gpu}, "
            f"{self._column_of[worst.environment].label}: predicted {each.prediction.status}, "
            f"but measured {worst.status} ({worst.detail})"
            for each in self.outlooks
            if each.is_contradicted and (worst := each.worst)
        ]

    def _add(self, groups: dict[object, Group], key: object, cell: Cell) -> None:
        groups.setdefault(key, Group(self._column_of[cell.environment], [])).cells.append(cell)


def _cells(count: int) -> str:
    return "1 cell is" if count == 1 else f"{count:,} cells are"


def _columns(environments: Sequence[Environment]) -> list[Column]:
    facts = [{**each.pins, "device": each.device} for each in environments]
    names = _distinct(name for each in facts for name in each)
    shown = [n for n in names if n == "transformers" or len({f.get(n) for f in facts}) > 1]
    shown = sorted(shown or names, key=lambda name: name != "transformers")
    return [
        Column(environment, {name: each.get(name, "-") for name in shown})
        for environment, each in zip(environments, facts, strict=True)
    ]
