"""Carries out `compat bisect`: finds the first bad release of one package."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from compat.bisect.bisection import Bisection
from compat.bisect.cell_test import bisect_cells
from compat.bisect.command_test import bisect_command
from compat.errors import ExitCode
from compat.index.listing import Index
from compat.matrix.loading import Matrix
from compat.trials.search import Boundary, versions_between
from compat.trials.sweeps import Sweep


@dataclass(frozen=True)
class BisectRequest:
    """The arguments of `compat bisect`."""

    package: str
    good: str
    bad: str
    logs: Path  # the folder for the command's output
    command: Sequence[str] = ()  # without one, the matrix's checks and tests are run
    tests: Sequence[str] = ()  # run only these of the project's tests, by node id


@dataclass(frozen=True)
class BisectOutcome:
    """Where the search ended."""

    boundary: Boundary  # the last good release and the first bad one
    yanked: list[str]  # releases between those two that their authors withdrew; none was tried

    @property
    def exit_code(self) -> ExitCode:
        """Return success if the search came down to one release, and not to a range."""
        return ExitCode.COULD_NOT_TELL if self.boundary.untested else ExitCode.FINE


def run_bisect(
    matrix: Matrix, request: BisectRequest, sweep: Sweep, say: Callable[[str], None]
) -> BisectOutcome:
    """Search for the first bad release. `sweep` runs the checks, and `say` reports each step."""
    package = canonicalize_name(request.package)
    index = Index(matrix.sources)
    versions = versions_between(request.good, request.bad, package, index)
    say(f"Releases of {package} from {request.good} to {request.bad}: {len(versions)}.")
    bisection = Bisection(package, versions, say)
    if request.command:
        boundary = bisect_command(bisection, matrix, request.command, request.logs)
    else:
        boundary = bisect_cells(bisection, matrix, sweep, request.tests)
    return BisectOutcome(boundary, _yanked_inside(boundary, index))


def _yanked_inside(boundary: Boundary, index: Index) -> list[str]:
    """Return the yanked releases that lie between the last good one and the first bad one."""
    low, high = Version(boundary.last_good), Version(boundary.first_bad)
    return [
        str(release.version)
        for release in index.releases(boundary.package)
        if release.yanked and low < release.version < high
    ]
