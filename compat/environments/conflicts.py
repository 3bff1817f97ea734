"""Finds the packages whose requirements a change of other packages would break.

An installer looks only at what it is asked to install. It will move torch from under a vllm that
pins it, and warn afterwards. A requirement that is unmet already does not count.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.version import Version

from compat.environments.inventory import Inventory
from compat.environments.solver import Solver, SolveRequest
from compat.errors import UnavailableError
from compat.index.uv.errors import NoSolutionError
from compat.requirements import metadata
from compat.wheels.library import Connection, History
from compat_harness.versions import admits, public


@dataclass(frozen=True)
class BrokenRequirement:
    """A requirement that a change would break. `holder` is a package, or a file."""

    holder: str
    requirement: Requirement


class ConflictFinder:
    """Judges changes to one set of packages, and remembers whose requirements cannot be read."""

    def __init__(self, inventory: Inventory, solver: Solver) -> None:
        self._inventory = inventory
        self._solver = solver
        self._requirements = dict(inventory.requirements)
        self._connection = Connection()
        unknown = inventory.versions.keys() - inventory.requirements.keys()
        self.unread = {name for name in unknown if not self._is_on_the_index(name)}

    def broken_by(self, moves: Mapping[str, str], gone: frozenset[str]) -> list[BrokenRequirement]:
        """Return what these new versions break, of the packages that stay as they are."""
        leaving = gone | moves.keys()
        # Reading every wheel would be slow. uv is quick to tell which are worth it.
        while suspects := self._suspects(moves, leaving):
            for name in suspects:
                self._read_requirements(name)
        return [
            BrokenRequirement(holder, requirement)
            for holder, requirements in self._requirements.items()
            for requirement in requirements
            if holder not in leaving and self._is_newly_broken(requirement, moves)
        ]

    def _is_on_the_index(self, name: str) -> bool:
        """Say whether the index may be asked about a package, and can have its version."""
        is_development = Version(self._inventory.versions[name]).is_devrelease
        return self._inventory.names.may_send(name) and not is_development

    def _is_newly_broken(self, requirement: Requirement, moves: Mapping[str, str]) -> bool:
        before, after = self._inventory.versions.get(requirement.name), moves.get(requirement.name)
        if after is None or admits(requirement.specifier, after):
            return False
        return before is None or admits(requirement.specifier, before)

    def _suspects(self, moves: Mapping[str, str], leaving: frozenset[str]) -> list[str]:
        """Return packages of unknown requirements that do not resolve beside the new versions."""
        versions = self._inventory.versions
        asked = versions.keys() - self._requirements.keys() - self.unread - leaving
        if not asked:
            return []
        pins = [f"{name}=={public(versions[name])}" for name in sorted(asked)]
        new = {name: (public(version), ()) for name, version in moves.items()}
        request = SolveRequest(
            requirements=[*pins, *(f"{name}=={version}" for name, (version, _) in new.items())],
            stand_ins=new,
            overrides=pins,  # so that a conflict which is there already does not count
            left_out=versions.keys() - asked - moves.keys(),
        )
        try:
            self.unread |= asked.intersection(self._solver.solve(request).without_wheels)
        except NoSolutionError as error:
            if asked.isdisjoint(error.packages):
                self.unread |= asked
            return sorted(asked & error.packages)
        return []

    def _read_requirements(self, name: str) -> None:
        history = History(name, connection=self._connection)
        try:
            lines = history.open(public(self._inventory.versions[name])).requirements
        except UnavailableError:
            self.unread.add(name)
        else:
            self._requirements[name] = tuple(metadata.required(lines, self._solver.platform.target))
