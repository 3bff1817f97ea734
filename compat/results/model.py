"""What a sweep found."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from compat.errors import ExitCode
from compat.facts.attention import Standing
from compat_harness.cells import Case, Status

MAX_SHARDS = 256  # the most jobs that a GitHub matrix may have


@dataclass(frozen=True)
class Environment:
    id: str
    session: str
    pins: dict[str, str]
    packages: dict[str, str] = field(default_factory=dict)
    python: str | None = None
    platform: str | None = None
    device: str = "cpu"
    gpu: str | None = None
    driver: str | None = None
    revisions: dict[str, str] = field(default_factory=dict)
    rerun: tuple[str, ...] = ()
    overridden: tuple[str, ...] = ()


@dataclass(frozen=True)
class Diagnosis:
    code: str
    culprit: str
    confidence: str
    cause: str
    fix: str


@dataclass(frozen=True, slots=True)
class Cell:
    environment: str
    pins: dict[str, str]
    family: str
    attention: str
    dtype: str
    device: str
    check: str
    status: Status
    evidence: Literal["measured", "emulated"]
    detail: str
    known: str | None = None
    difference: float | None = None
    tolerance: float | None = None
    traceback: str | None = None
    known_by: Literal["matrix", "compat"] | None = None
    diagnosis: Diagnosis | None = None

    @property
    def case(self) -> Case:
        return Case(self.family, self.attention, self.dtype, self.check)

    @property
    def is_unexpected(self) -> bool:
        return self.status.is_red and self.known is None


@dataclass(frozen=True, slots=True)
class Prediction:
    pins: dict[str, str]
    gpu: str
    family: str
    attention: str
    status: Standing
    reason: str

    @property
    def key(self) -> object:
        return (frozenset(self.pins.items()), self.gpu, self.family, self.attention)


@dataclass(frozen=True)
class Shard:
    """One part of a plan, which has `count` parts on each of its `runners`.

    An `index` of 0 fills no place: the part ran on the wrong device.
    """

    plan: str
    index: int
    count: int
    runner: str = ""
    runners: tuple[str, ...] = ("",)


@dataclass(frozen=True)
class Results:
    tool: str
    created: str
    environments: tuple[Environment, ...]
    cells: tuple[Cell, ...]
    stale: tuple[str, ...] = ()
    predictions: tuple[Prediction, ...] = ()
    shards: tuple[Shard, ...] = ()
    merged: bool = False

    @property
    def missing_shards(self) -> list[str]:
        """Parts of different plans do not make up for each other."""
        present = {(each.plan, each.count, each.runner, each.index) for each in self.shards}
        plans = dict.fromkeys((each.plan, each.count, each.runners) for each in self.shards)
        return [
            f"{index}/{count}" + f" on {runner}" * bool(runner) + f" of plan {plan}" * several
            for several in [len(plans) > 1]
            for plan, count, runners in plans
            for runner in runners
            for index in range(1, min(count, MAX_SHARDS) + 1)
            if (plan, count, runner, index) not in present
        ]

    @property
    def counts(self) -> Counter[Status]:
        return Counter(cell.status for cell in self.cells)

    @property
    def exit_code(self) -> ExitCode:
        if any(cell.is_unexpected for cell in self.cells):
            return ExitCode.PROBLEM_FOUND
        counts = self.counts
        if counts[Status.NOT_RUN] or self.missing_shards or not any(each.ran for each in counts):
            return ExitCode.COULD_NOT_TELL
        return ExitCode.FINE


def merge(parts: Iterable[Results]) -> Results:
    """Of two results for one cell the later part's stands, unless it is `not-run`."""
    parts = list(parts)
    environments = {each.id: each for part in parts for each in part.environments}
    cells: dict[object, Cell] = {}
    for cell in (cell for part in parts for cell in part.cells):
        key = (frozenset(cell.pins.items()), cell.device, cell.case)
        if key not in cells or cell.status is not Status.NOT_RUN:
            cells[key] = cell
    in_use = {cell.environment for cell in cells.values()}
    still_red = {cell.known for cell in cells.values()}
    return Results(
        tool=parts[-1].tool,
        created=max(part.created for part in parts),
        environments=tuple(each for each in environments.values() if each.id in in_use),
        cells=tuple(cells.values()),
        stale=tuple(dict.fromkeys(s for part in parts for s in part.stale if s not in still_red)),
        predictions=tuple({p.key: p for part in parts for p in part.predictions}.values()),
        shards=tuple(dict.fromkeys(shard for part in parts for shard in part.shards)),
        merged=len(parts) > 1 or parts[0].merged,
    )
