"""Bisects a package's releases, with the matrix's cells as the test.

The good and the bad release are swept in full, and only the cells that got worse count on the
releases between. Those that ran before them run again too, since a fault may depend on that.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from compat.bisect.bisection import Bisection
from compat.environments.spec import FLASH_ATTN
from compat.errors import CompatError, InputError
from compat.gate.changes import Change
from compat.gate.compare import Comparison, compare
from compat.gate.regression import RegressionTest, bad_step, name_of
from compat.matrix.loading import Matrix
from compat.results.model import Results
from compat.sweep import plan
from compat.sweep.session_plan import SessionPlan
from compat.trials.search import Boundary, Step, TrialResult, first_bad
from compat.trials.sweeps import Sweep, part_of
from compat_harness.cells import FLASH_2, PROCESS_END, Status


def bisect_cells(
    bisection: Bisection, matrix: Matrix, sweep: Sweep, tests: Sequence[str] = ()
) -> Boundary:
    """Find the first release that breaks a cell. With `tests`, only those node ids run."""
    package = bisection.package
    if package == FLASH_ATTN and FLASH_2 not in matrix.settings.attention:
        raise InputError(f"no cell uses {FLASH_ATTN}; add --attention {FLASH_2}")
    matrix = bisection.one_environment(matrix)
    sweep = partial(_sweep_ignoring_known, sweep)

    evidence = _regressions_between_ends(bisection, matrix, sweep, tests)
    first = evidence.changes[0]
    ends = [
        Step(bisection.good, TrialResult.GOOD),
        bad_step(bisection.bad, first.cell.case, first.cause),
    ]
    for step in ends:
        bisection.say(f"{package} {step.version}: {step.mark.value}")

    test = RegressionTest(evidence, sweep)

    def judge(version: str) -> Step:
        pinned = matrix.pinned({package: version})
        return test.judge(version, plan.make(pinned, tests=tests))

    return first_bad(package, bisection.versions, judge, bisection.say, ends)


def _sweep_ignoring_known(sweep: Sweep, plans: list[SessionPlan]) -> Results:
    """Sweep, and forget which failures a `[[known]]` entry of the matrix marks as expected.

    The gate lets such a failure through, but here it may be the very thing being looked for.
    """
    results = sweep(plans)
    return replace(
        results, cells=tuple(replace(cell, known=None, known_by=None) for cell in results.cells)
    )


def _regressions_between_ends(
    bisection: Bisection, matrix: Matrix, sweep: Sweep, tests: Sequence[str]
) -> Comparison:
    """Sweep both ends, and return their comparison with only the changes to follow."""
    package = bisection.package
    good_plans = plan.make(matrix.pinned({package: bisection.good}), tests=tests)
    bad_plans = plan.make(matrix.pinned({package: bisection.bad}), tests=tests)
    if not (good_plans and bad_plans):
        empty_end = bisection.bad if good_plans else bisection.good
        raise InputError(f"{matrix.name}: no cell for {package} {empty_end}")
    results = sweep([*good_plans, *bad_plans])
    at_good, at_bad = part_of(results, good_plans), part_of(results, bad_plans)
    comparison = compare(at_good, at_bad)
    regressions = _changes_to_follow(comparison)
    # To the gate, a release that does not install is a regression. Here it is one not tested.
    if not regressions or at_bad.cells[0].status is Status.UNRESOLVABLE:
        raise _why_nothing_to_follow(bisection, comparison)
    return replace(comparison, changes=regressions)


def _changes_to_follow(ends: Comparison) -> list[Change]:
    """Return the cells that stopped passing or changed, or else those that fail in a new way."""
    if not any(cell.status is Status.PASS for cell in ends.baseline.cells):
        return []  # the good end is not good
    stopped_passing = [
        change for change in ends.blocking if change.before and change.before.status is Status.PASS
    ]
    # `PROCESS_END` is a crash after the last test. Where all went well, it has no cell to pass.
    return stopped_passing or [
        change for change in ends.blocking if change.new_way or change.case == PROCESS_END
    ]


def _why_nothing_to_follow(bisection: Bisection, ends: Comparison) -> CompatError:
    """Return the error that says why no cell passes at the good end and fails at the bad one."""
    good, bad = bisection.good, bisection.bad
    at_good, at_bad = ends.baseline, ends.candidate
    for version, results in ((good, at_good), (bad, at_bad)):
        for cell in results.cells:
            if cell.status in (Status.NOT_RUN, Status.UNRESOLVABLE):
                return bisection.untestable(version, cell.detail)
    if ends.uncompared:
        change = ends.uncompared[0]
        return bisection.untestable(bad, f"{name_of(change.case)}: {change.cause}")
    failing_at_bad = {cell.case for cell in at_bad.cells if cell.status is not Status.PASS}
    failing_at_both = [cell for cell in at_good.cells if cell.case in failing_at_bad]
    if not any(cell.status is Status.PASS for cell in at_good.cells):
        failing_at_both = failing_at_both or list(at_good.cells)
    if not failing_at_both:
        return InputError(f"--bad {bad}: every cell that passes on {good} passes there too")
    # A cell that raised or gave wrong numbers is a better example than one that was declined.
    example = max(failing_at_both, key=lambda cell: cell.status.is_red)
    return InputError(
        f"--good {good}: {name_of(example.case)} does not pass there either: {example.detail}"
    )
