"""Finds the packages whose requirements a change of other packages would break.

An installer looks only at what it is asked to install. It will move torch from under a vllm that
pins it, and warn afterwards. An *objection* is such a requirement: one that is met now, and would
not be after the change. A requirement that is unmet already is no objection.

An *inventory* holds the environment's packages. Where it has their requirements, those are simply
compared. For the others, uv reads them from the index.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from compat.environments.installer import UnresolvableError
from compat.environments.inventory import Inventory
from compat.environments.solver import Solver, SolveRequest
from compat.errors import UnavailableError
from compat_harness.versions import public

_MOST_ROUNDS = 20
# How uv writes a package with its extras or marker and a range, as in "fsspec[http]>=2023,<=2024".
_PACKAGE = r"(?<![\w.-])([a-z0-9][\w.-]*)(?:\[[^\]]*\]|\{[^}]*\})?"
_RANGE = r"[<>=!~][\w.*+!,<>=~]*[\w*]"
_RELEASES = re.compile(_PACKAGE + _RANGE)
_DEPENDENCY = re.compile(rf"{_PACKAGE}(?:{_RANGE})? depends? on {_PACKAGE}({_RANGE})")
_NO_SOLUTION = "No solution found"
# These move only because torch does, so a package that pins them is better blamed for its torch.
_TIED_TO_TORCH = ("torchvision", "torchaudio", "triton", "xformers")


@dataclass(frozen=True)
class Objection:
    """A requirement that a change would break. `holder` is a package, or a declaring file."""

    holder: str
    requirement: Requirement


class Objections:
    """Judges changes to one inventory, and remembers whose requirements could not be read."""

    def __init__(self, inventory: Inventory, solver: Solver) -> None:
        self._inventory = inventory
        self._solver = solver
        unknown = inventory.versions.keys() - inventory.requirements.keys()
        self.unread = {name for name in unknown if not self._is_on_the_index(name)}

    def to(self, moves: Mapping[str, str], gone: frozenset[str]) -> list[Objection]:
        """Return the objections to these new versions, from packages that stay as they are."""
        leaving = gone | moves.keys()
        return [*self._from_metadata(moves, leaving), *self._from_the_index(moves, leaving)]

    def _is_on_the_index(self, name: str) -> bool:
        """Say whether the index may be asked about a package, and can have its version."""
        is_development = Version(self._inventory.versions[name]).is_devrelease
        return self._inventory.names.may_send(name) and not is_development

    def _from_metadata(
        self, moves: Mapping[str, str], leaving: frozenset[str]
    ) -> Iterator[Objection]:
        for holder, requirements in self._inventory.requirements.items():
            for requirement in requirements if holder not in leaving else ():
                if self._is_newly_broken(requirement, moves):
                    yield Objection(holder, requirement)

    def _is_newly_broken(self, requirement: Requirement, moves: Mapping[str, str]) -> bool:
        before, after = self._inventory.versions.get(requirement.name), moves.get(requirement.name)
        if after is None or requirement.specifier.contains(after, prereleases=True):
            return False
        return before is None or requirement.specifier.contains(before, prereleases=True)

    def _from_the_index(
        self, moves: Mapping[str, str], leaving: frozenset[str]
    ) -> Iterator[Objection]:
        """Resolve the stated packages beside the new versions. uv names one failure at a time."""
        versions = self._inventory.versions
        asked = versions.keys() - self._inventory.requirements.keys() - self.unread - leaving
        for _ in range(_MOST_ROUNDS):
            message = self._failure_of(asked, moves) if asked else None
            if message is None:
                return
            holder, requirement = _blamed(message, asked, moves)
            if requirement and requirement.name in _TIED_TO_TORCH and "torch" in moves:
                requirement = self._need_of_torch(holder, moves["torch"]) or requirement
            asked.remove(holder)
            if requirement is None:
                self.unread.add(holder)
            elif self._is_newly_broken(requirement, moves):
                yield Objection(holder, requirement)
        self.unread |= asked

    def _need_of_torch(self, holder: str, torch: str) -> Requirement | None:
        """Return what a package requires of torch, if this version does not meet that."""
        message = self._failure_of({holder}, {"torch": torch})
        return _blamed(message, {holder}, {"torch": torch})[1] if message else None

    def _failure_of(self, asked: set[str], moves: Mapping[str, str]) -> str | None:
        """Return why these packages do not resolve beside the new versions, or None if they do."""
        versions = self._inventory.versions
        pins = [f"{name}=={public(versions[name])}" for name in sorted(asked)]
        new = {name: (public(version), ()) for name, version in moves.items()}
        question = SolveRequest(
            requirements=[*pins, *(f"{name}=={version}" for name, (version, _) in new.items())],
            stand_ins=new,
            overrides=pins,  # so that a conflict which is there already does not count
            left_out=versions.keys() - asked - moves.keys(),
        )
        try:
            self.unread |= asked.intersection(self._solver.solve(question).without_wheels)
        except UnresolvableError as error:
            return str(error)
        except UnavailableError as error:
            if _NO_SOLUTION not in str(error):  # the index is down, and not just without a release
                raise
            return str(error)
        return None


def _blamed(
    message: str, asked: set[str], moves: Mapping[str, str]
) -> tuple[str, Requirement | None]:
    """Return the asked package that uv's message is about, and what it needs of a moved one."""
    for holder, needed, versions in _DEPENDENCY.findall(message):
        if holder in asked and needed in moves:
            with suppress(InvalidRequirement):
                return holder, Requirement(needed + versions)
    mentioned = [name for name in _RELEASES.findall(message) if name in asked]
    if not mentioned:
        raise UnavailableError(message)
    return mentioned[0], None
