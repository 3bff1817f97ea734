"""Holds what every search for a package's first bad release needs, whatever it tests.

A *bisection* searches the releases between a good one and a bad one, its two *ends*. The *matrix*,
the user's file of what to test, gives each package an *axis*: a list of versions. Here only one
package may vary, so the matrix is cut down to one environment.

`search` is the binary search itself. `bisect_cells` and `bisect_command` each test a release.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from compat.errors import InputError, UnavailableError
from compat.index import selection
from compat.index.listing import Index
from compat.matrix.axes import Combination
from compat.matrix.loading import Matrix
from compat.matrix.values import CONTEMPORARY, INSTALLED
from compat.sweep import plan
from compat.trials import search
from compat.trials.search import Boundary, Judge, Step


def versions_between(good: str, bad: str, package: str, index: Index) -> list[str]:
    """Return both ends, and every release between them that an installer would choose."""
    try:
        low, high = Version(good), Version(bad)
    except InvalidVersion as error:
        raise InputError(f"--good and --bad take exact versions: {error}") from error
    if low >= high:
        raise InputError(f"--good {good} must be older than --bad {bad}")
    # `2.0+cpu` sorts after `2.0`, but is the same release, which must not be listed twice.
    ceiling = Version(high.public)
    releases = selection.eligible(index.releases(package))
    between = [release.version for release in releases if low < release.version < ceiling]
    return [str(version) for version in (low, *between, high)]


@dataclass(frozen=True)
class Bisection:
    """A bisection is one search through the releases of one package."""

    package: str
    versions: Sequence[str]  # oldest first, from the good end to the bad end
    say: Callable[[str], None]  # reports progress

    @property
    def good(self) -> str:
        """Return the release that the user says works."""
        return self.versions[0]

    @property
    def bad(self) -> str:
        """Return the release that the user says does not work."""
        return self.versions[-1]

    def one_environment(self, matrix: Matrix) -> Matrix:
        """Return the matrix with this package at the bad end, and every other at its newest."""
        matrix = matrix.pinned({self.package: self.bad})
        axes = plan.axes_of(matrix)
        newest = max(plan.combinations_of(matrix), key=_versions_in)
        narrow_axes = {package: (version,) for package, version in newest.pins.items()}
        # `contemporary` is the release of the same date as transformers, so it must move with it.
        for package, entries in axes.items():
            if CONTEMPORARY in entries:
                narrow_axes[package] = (CONTEMPORARY,)
        # A package that is borrowed from the user's own environment may be on no index.
        for package in newest.borrowed:
            narrow_axes[package] = (INSTALLED,)
        changed = [package for package in axes if axes[package] != narrow_axes[package]]
        return matrix.with_axes(narrow_axes, changed)

    def report(self, step: Step) -> None:
        """Tell the user how one release fared."""
        self.say(f"{self.package} {step.version}: {step.mark.value}")

    def search_between(self, ends: Sequence[Step], judge: Judge) -> Boundary:
        """Search the releases between the two ends, which have both been tested already."""

        def judge_aloud(version: str) -> Step:
            """Test one release, and report it."""
            step = judge(version)
            self.report(step)
            return step

        return search.first_bad(self.package, self.versions, judge_aloud, ends)

    def untestable(self, version: str, cause: str) -> UnavailableError:
        """Return the error for an end that could not be tested."""
        return UnavailableError(f"{self.package} {version} cannot be tested: {cause}")


def _versions_in(combination: Combination) -> list[Version]:
    return [Version(version) for version in combination.pins.values()]
