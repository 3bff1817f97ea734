"""Tries newer releases beside the current pins, and finds what is to blame if they fail."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from compat.errors import ExitCode, UnavailableError
from compat.gate import search
from compat.gate.bisect import versions_from
from compat.gate.compare import Comparison, compare
from compat.gate.moves import Move, applied
from compat.gate.search import Boundary, Mark, Step
from compat.gate.trials import Sweep, Watch, cases_of, name_of, narrowed, part_of
from compat.matrix.loading import Matrix
from compat.releases.index import Index
from compat.results.model import Cell, Results, merge
from compat.sweep import plan
from compat_harness.cells import Status


@dataclass(frozen=True)
class Bump:
    """`safe` has passed the whole gate. It is all of `moves` if they are safe."""

    moves: list[Move]
    comparison: Comparison | None = None
    flaky: list[Cell] = field(default_factory=list)
    blamed: list[Boundary] = field(default_factory=list)
    safe: list[Move] = field(default_factory=list)

    @property
    def exit_code(self) -> ExitCode:
        return self.comparison.exit_code if self.comparison else ExitCode.FINE


class Trial:
    def __init__(
        self, matrix: Matrix, index: Index, sweep: Sweep, say: Callable[[str], None]
    ) -> None:
        self._matrix, self._index, self._sweep, self._say = matrix, index, sweep, say
        self._current = plan.make(matrix)
        self._control: Results | None = None
        self._flaky: list[Cell] = []

    def run(self, moves: list[Move], *, blame: bool = True) -> Bump:
        comparison = self._gate(moves)
        if comparison.exit_code is not ExitCode.PROBLEM_FOUND or not blame:
            safe = moves if comparison.exit_code is ExitCode.FINE else []
            return Bump(moves, comparison, self._flaky, safe=safe)
        blamed: dict[str, Boundary] = {}
        safe, evidence = moves, comparison
        # A search follows only the cells that regressed, so its answer faces the whole gate again.
        while safe and evidence.exit_code is ExitCode.PROBLEM_FOUND:
            safe = self._retreat(safe, Watch(evidence, self._sweep), blamed)
            evidence = self._gate(safe) if safe else evidence
        safe = safe if evidence.exit_code is ExitCode.FINE else []
        return Bump(moves, comparison, self._flaky, list(blamed.values()), safe)

    def _gate(self, moves: Sequence[Move]) -> Comparison:
        """Environments that the moves leave as they are do not run."""
        self._say(f"Trying {', '.join(map(str, moves))}")
        whole = plan.make(applied(self._matrix, moves))
        current, wanted = ({each.name for each in plans} for plans in (self._current, whole))
        control = [each for each in self._current if each.name not in wanted]
        candidate = [each for each in whole if each.name not in current]
        if not (control and candidate):
            raise UnavailableError(f"{self._matrix.name}: the bump leaves no cell to compare")
        results = self._sweep(candidate if self._control else [*control, *candidate])
        self._control = self._control or part_of(results, control)
        baseline, results = part_of(self._control, control), part_of(results, candidate)
        comparison = compare(baseline, results)
        red = [change for change in comparison.blocking if change.cell.status.is_red]
        if not red:
            return comparison
        self._say(f"Running {len(red)} red cells again, to rule out flakes")
        sessions = {each.id: each.session for each in results.environments}
        affected = {sessions[change.cell.environment] for change in red}
        again = self._sweep(narrowed([p for p in candidate if p.name in affected], cases_of(red)))
        failed = {_key(change.cell) for change in red}
        passed = tuple(c for c in again.cells if c.status is Status.PASS and _key(c) in failed)
        self._flaky += [c.cell for c in red if _key(c.cell) in set(map(_key, passed))]
        return compare(baseline, merge([results, replace(again, cells=passed)]))

    def _retreat(self, moves: list[Move], watch: Watch, blamed: dict[str, Boundary]) -> list[Move]:
        """Keep the moves that do no harm, and take each of the others as far as it can go."""
        kept: list[Move] = []
        suspects = list(moves)
        # One package may need another's move, so each that is cleared gives the rest a new chance.
        while len(suspects) > 1:
            harmless = (m for m in suspects if self._judge(watch, kept, m).mark is Mark.GOOD)
            if (cleared := next(harmless, None)) is None:
                break
            kept.append(cleared)
            suspects.remove(cleared)
        for move in suspects:
            boundary = self._bisect(watch, kept, move, is_alone=len(suspects) == 1)
            if boundary:
                blamed[move.package] = boundary
            if (reached := boundary.last_good if boundary else move.new) != move.old:
                kept.append(replace(move, new=reached))
        return kept if set(kept) != set(moves) else []

    def _bisect(
        self, watch: Watch, kept: list[Move], move: Move, is_alone: bool
    ) -> Boundary | None:
        first = watch.evidence.blocking[0]
        known = Step(move.new, Mark.BAD, f"{name_of(first.cell.case)}: {first.cause}")
        end = known if is_alone else self._judge(watch, kept, move)
        if end.mark is Mark.GOOD:
            return None
        versions = versions_from(move.old, move.new, move.package, self._index)
        return search.first_bad(
            move.package, versions, lambda v: self._judge(watch, kept, replace(move, new=v)), [end]
        )

    def _judge(self, watch: Watch, kept: list[Move], move: Move) -> Step:
        matrix = applied(self._matrix, [*kept, move])
        step = watch.judge(move.new, matrix, {each.name for each in self._current})
        self._say(f"{move.package} {step.version}: {step.mark.value}")
        return step


def _key(cell: Cell) -> object:
    return frozenset(cell.pins.items()), cell.device, cell.case
