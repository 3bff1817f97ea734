"""The first bad release of one package, for a matrix's cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from packaging.version import InvalidVersion, Version

from compat.environments.recipe import FLASH_ATTN
from compat.errors import CompatError, InputError, UnavailableError
from compat.gate import search
from compat.gate.compare import compare
from compat.gate.search import Boundary, Mark, Step
from compat.gate.trials import Sweep, Watch, name_of, part_of
from compat.matrix.loading import Matrix
from compat.matrix.values import CONTEMPORARY, INSTALLED
from compat.releases import selection
from compat.releases.index import Index
from compat.results.model import Cell, Results
from compat.sweep import plan
from compat.sweep.plan import SessionPlan
from compat_harness.cells import FLASH_2, Status


def versions_from(good: str, bad: str, package: str, index: Index) -> list[str]:
    """Both ends, and every release between them that an installer would choose."""
    try:
        low, high = Version(good), Version(bad)
    except InvalidVersion as error:
        raise InputError(f"--good and --bad take exact versions: {error}") from error
    if low >= high:
        raise InputError(f"--good {good} must be older than --bad {bad}")
    releases = selection.eligible(index.releases(package))
    between = (each.version for each in releases if low < each.version < Version(high.public))
    return list(map(str, [low, *between, high]))


@dataclass(frozen=True)
class Bisection:
    matrix: Matrix
    package: str
    versions: Sequence[str]
    report: Callable[[Step], None]

    def of_cells(self, sweep: Sweep, tests: Sequence[str] = ()) -> Boundary:
        """Follows the cells that pass at the good end and fail at the bad one."""
        good, bad = self.versions[0], self.versions[-1]
        if self.package == FLASH_ATTN and FLASH_2 not in self.matrix.settings.attention:
            raise InputError(f"no cell uses {FLASH_ATTN}; add --attention {FLASH_2}")

        def unexcused(plans: list[SessionPlan]) -> Results:
            """A known entry says that a cell is red, which is the very thing being looked for."""
            results = sweep(plans)
            return replace(results, cells=tuple(replace(c, known=None) for c in results.cells))

        matrix = self.one_environment(self.matrix)
        old, new = (
            plan.make(matrix.pinned({self.package: end}), tests=tests) for end in (good, bad)
        )
        if not (old and new):
            raise InputError(f"{matrix.name}: no cell for {self.package} {bad if old else good}")
        results = unexcused([*old, *new])
        before, after = part_of(results, old), part_of(results, new)
        evidence = compare(before, after)
        passed = [c for c in evidence.blocking if c.before and c.before.status is Status.PASS]
        if not passed or after.cells[0].status is Status.UNRESOLVABLE:
            raise self._no_change(before.cells, after.cells)
        watch = Watch(replace(evidence, changes=passed), unexcused)
        detail = f"{name_of(passed[0].cell.case)}: {passed[0].cause}"
        ends = [Step(good, Mark.GOOD), Step(bad, Mark.BAD, detail)]
        for step in ends:
            self.report(step)
        return self.between(ends, lambda v: watch.judge(v, matrix.pinned({self.package: v})))

    def one_environment(self, matrix: Matrix) -> Matrix:
        """Each other axis stays at its newest version; `contemporary` goes on following."""
        fixed = matrix.pinned({self.package: self.versions[-1]})
        axes = plan.axes_of(fixed)
        newest = max(plan.combinations_of(fixed), key=lambda c: [*map(Version, c.pins.values())])
        entries = {name: (version,) for name, version in newest.pins.items()}
        entries |= {name: (CONTEMPORARY,) for name in axes if CONTEMPORARY in axes[name]}
        entries |= dict.fromkeys(newest.borrowed, (INSTALLED,))
        return fixed.with_axes(entries, [name for name in axes if axes[name] != entries[name]])

    def between(self, ends: Sequence[Step], judge: Callable[[str], Step]) -> Boundary:
        def reported(version: str) -> Step:
            self.report(step := judge(version))
            return step

        return search.first_bad(self.package, self.versions, reported, ends)

    def untestable(self, version: str, cause: str) -> CompatError:
        return UnavailableError(f"{self.package} {version} cannot be tested: {cause}")

    def _no_change(self, before: Sequence[Cell], after: Sequence[Cell]) -> CompatError:
        good, bad = self.versions[0], self.versions[-1]
        for version, cells in ((good, before), (bad, after)):
            for cell in cells:
                if cell.status in (Status.NOT_RUN, Status.UNRESOLVABLE):
                    return self.untestable(version, cell.detail)
        failing = {cell.case for cell in after if cell.status is not Status.PASS}
        if both := min((c for c in before if c.case in failing), key=_is_mild, default=None):
            return InputError(
                f"--good {good}: {name_of(both.case)} does not pass there either: {both.detail}"
            )
        return InputError(f"--bad {bad}: every cell that passes on {good} passes there too")


def _is_mild(cell: Cell) -> bool:
    return not cell.status.is_red
