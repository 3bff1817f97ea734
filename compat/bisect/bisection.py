"""What both kinds of `compat bisect` share: its releases, and a matrix with one environment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from compat.errors import UnavailableError
from compat.matrix.axes import Combination
from compat.matrix.loading import Matrix
from compat.matrix.values import CONTEMPORARY, INSTALLED
from compat.sweep import plan


@dataclass(frozen=True)
class Bisection:
    """One search through the releases of one package."""

    package: str
    versions: Sequence[str]  # oldest first, from the good end to the bad end
    say: Callable[[str], None]  # reports progress

    @property
    def good(self) -> str:
        return self.versions[0]

    @property
    def bad(self) -> str:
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

    def untestable(self, version: str, cause: str) -> UnavailableError:
        """Return the error for an end that could not be tested."""
        return UnavailableError(f"{self.package} {version} cannot be tested: {cause}")


def _versions_in(combination: Combination) -> list[Version]:
    return [Version(version) for version in combination.pins.values()]
