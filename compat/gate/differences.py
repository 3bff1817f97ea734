"""Lists the packages that differ between two environments whose cells the gate compared.

All that were installed count, since a regression often comes from one that nobody pinned.
"""

from dataclasses import dataclass
from typing import NamedTuple

from compat.results.model import Environment


class VersionChange(NamedTuple):
    """One package's versions on the two sides. None means that it is not installed."""

    before: str | None
    after: str | None


@dataclass(frozen=True)
class Difference:
    """A baseline's environment, a candidate's, and the packages that changed."""

    before: Environment
    after: Environment
    packages: dict[str, VersionChange]  # the pinned ones first, then the others, then "python"


def difference_between(before: Environment, after: Environment) -> Difference:
    """Return the packages whose version is not the same in the two environments."""
    old = {**before.pins, **before.packages}
    new = {**after.pins, **after.packages}
    # An environment that was never built lists no packages. That does not mean they were removed.
    were_both_built = before.packages and after.packages
    names = old.keys() | new.keys() if were_both_built else after.pins.keys()
    versions = {
        name: VersionChange(old.get(name), new.get(name))
        for name in sorted(names, key=lambda name: (name not in after.pins, name))
    }
    if before.python and after.python:
        versions["python"] = VersionChange(before.python, after.python)
    changed = {name: sides for name, sides in versions.items() if sides.before != sides.after}
    return Difference(before, after, changed)
