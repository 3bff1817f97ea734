"""Defines the groups into which the history's red and changed cells fall, and stores them.

The fields here are the keys of `groups.json.gz`.
"""

import gzip
import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from compat.errors import InputError
from compat.files import read_text, write_whole
from compat_harness.cells import Status

FILE_NAME = "groups.json.gz"
SCHEMA = 1
WRONG_NUMBERS = "wrong numbers"
_LIMIT_MB = 512


class Kind(str, Enum):
    """How the cells of a group stand out."""

    MISMATCH = "mismatch"
    CHANGED = "changed"  # they pass, and the same weights and inputs give other outputs
    ERROR = "error"

    @property
    def is_silent(self) -> bool:
        """Say whether a user would see no exception."""
        return self is not Kind.ERROR


@dataclass(frozen=True)
class Differences:
    """What differs between the last release on one side of an end, and the first on the other."""

    own_files: tuple[str, ...] = ()  # those of the model, and of the models inside it
    shared_files: tuple[str, ...] = ()  # those that the check, or the traceback, runs through
    other_shared_files: int = 0
    packages: tuple[str, ...] = ()  # the others that moved, as in "accelerate 1.0.1 -> 1.1.0"


@dataclass(frozen=True)
class End:
    """What lies beyond one end of a run."""

    release: str | None = None  # the nearest that was checked; None if none on this side was
    state: str = ""  # what that one showed, such as "pass"
    unchecked: tuple[str, ...] = ()  # those in between, in any of which the run may really end
    differences: Differences | None = None

    @property
    def bounds_the_cause(self) -> bool:
        """Say whether the cause was seen to be absent. A release that declines may have it too."""
        return self.release is not None and not self.state.startswith(Status.UNSUPPORTED.value)


@dataclass(frozen=True)
class Trace:
    """The row of defects.toml that covers a group."""

    reason: str
    source: str
    intended: bool = False  # upstream meant this change of outputs


@dataclass(frozen=True)
class Group:
    """One model's one failure of one check, in neighbouring releases of those that were checked.

    One with no `trace` may be compat's own fault.
    """

    family: str
    model_type: str
    check: str
    paths: tuple[str, ...]  # attention paths. Flash's has its release: "flash_attention_2 2.8.3".
    kind: Kind
    failure: str  # with the names and numbers that differ between models left out
    releases: tuple[str, ...]  # only those that were checked
    unchecked: tuple[str, ...]  # those among them that have the type, and were not
    start: End
    end: End
    cells: int
    detail: str  # of the first cell, in full
    size: float | None = None  # how far off that cell is, or by what share the outputs moved
    is_lasting: bool = False  # a change of outputs that the next change does not undo
    trace: Trace | None = None


@dataclass(frozen=True)
class Cluster:
    """Groups that look like one cause: one check, failure and trace, in about the same releases."""

    groups: tuple[Group, ...]  # the one whose ends are known best comes first

    @property
    def first(self) -> Group:
        """Return the group that speaks for the rest."""
        return self.groups[0]

    @property
    def model_types(self) -> list[str]:
        """Return the types of its groups, in alphabetical order."""
        return sorted({group.model_type for group in self.groups})

    @property
    def cells(self) -> int:
        """Return how many cells its groups hold."""
        return sum(group.cells for group in self.groups)


@dataclass(frozen=True)
class Grouping:
    """All the groups of a history."""

    releases: tuple[str, ...]  # every one that is planned, whether or not it has a file
    clusters: tuple[Cluster, ...]  # the silent ones first, and of those the largest

    @property
    def groups(self) -> list[Group]:
        """Return the groups of every cluster."""
        return [group for cluster in self.clusters for group in cluster.groups]

    def only(self, is_wanted: Callable[[Group], bool]) -> "Grouping":
        """Return the wanted groups, each in its cluster and in the same order."""
        kept = (tuple(filter(is_wanted, cluster.groups)) for cluster in self.clusters)
        return replace(self, clusters=tuple(Cluster(groups) for groups in kept if groups))


_ADAPTER = TypeAdapter(Grouping)


def sample(groups: Sequence[Group], count: int, seed: int) -> list[Group]:
    """Return groups at random, each as likely as any other. Tracing one changes no draw."""
    in_order = sorted(
        groups, key=lambda group: (group.family, group.check, group.paths, group.releases)
    )
    return random.Random(seed).sample(in_order, min(count, len(in_order)))


def write(grouping: Grouping, folder: Path) -> None:
    """Write a history's groups beside its releases. Equal groups give equal bytes."""
    document = {"schema": SCHEMA, **_ADAPTER.dump_python(grouping, mode="json")}
    text = json.dumps(document, separators=(",", ":"))
    write_whole(folder / FILE_NAME, gzip.compress(text.encode(), mtime=0))


def read(folder: Path) -> Grouping:
    """Return the groups that were last written to a history's folder."""
    path = folder / FILE_NAME
    try:
        return _ADAPTER.validate_json(read_text(path, _LIMIT_MB))
    except ValidationError as error:
        raise InputError(f"{path}: not a file of groups: {error.errors()[0]['msg']}") from error
