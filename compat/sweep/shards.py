"""Splits a sweep's sessions into shards for several machines, and lists a CI job for each.

Results are marked with their shard, so that a merge can tell if one is missing. Each device under
`[runners]` runs all the sessions, split into the same number of shards.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from compat.errors import ExitCode, InputError, unknown
from compat.matrix.loading import Matrix
from compat.results.model import MAX_SHARDS, Results, Shard
from compat.sweep.session_plan import SessionPlan

_CPU = "cpu"
_HOSTED_RUNNER = "ubuntu-latest"
_DEFAULT_SHARD_COUNT = 8
_PART = re.compile(r"\s*(?P<index>\d{1,4})\s*/\s*(?P<count>\d{1,4})\s*")
_NO_PLACE = 0  # the index of a shard that must not count towards its plan


@dataclass(frozen=True)
class FinishedShard:
    """A shard's results, and how the command that ran it should end."""

    results: Results
    exit_code: ExitCode
    session_off_gpu: str | None = None  # a session that should have run on a GPU, and did not


def parse(text: str) -> tuple[int, int]:
    """Return the index and the count in a `--shard` value, such as "2/8"."""
    found = _PART.fullmatch(text)
    if not found or not 1 <= int(found["index"]) <= int(found["count"]) <= MAX_SHARDS:
        raise InputError(f"--shard {text}: write it as I/N, with 1 <= I <= N <= {MAX_SHARDS}")
    return int(found["index"]), int(found["count"])


def select(
    matrix: Matrix, plans: Sequence[SessionPlan], part: tuple[int, int], runner: str | None
) -> tuple[list[SessionPlan], Shard]:
    """Return the sessions of one shard, and the record of which shard of which plan it is."""
    index, count = part
    # The id keeps shards of different plans from passing for parts of one.
    content = json.dumps([[plan.name, *map(str, plan.cases)] for plan in plans])
    plan_id = hashlib.sha256(content.encode()).hexdigest()[:12]
    shard = Shard(plan_id, index, count)
    if runner is not None:
        runners = _runners_of(matrix)
        if runner not in runners:
            raise InputError(f"--runner: {unknown('runner', runner, runners)}")
        shard = replace(shard, runner=runner, runners=tuple(runners))
    # Sessions are dealt out in turn, since neighbouring releases cost about the same.
    return list(plans[index - 1 :: count]), shard


def finish(results: Results, shard: Shard | None) -> FinishedShard:
    """Mark results as one shard of their plan. With no shard, they are a whole sweep."""
    # With more shards than sessions, some are empty. The others do the work.
    exit_code = results.exit_code if results.environments else ExitCode.FINE
    if shard is None:
        return FinishedShard(results, exit_code)

    needs_gpu = shard.runner not in ("", _CPU)
    off_gpu = _session_off_gpu(results) if needs_gpu else None
    if off_gpu:
        # What ran on a CPU says nothing about this runner's GPU, so the shard is still missing.
        shard = replace(shard, index=_NO_PLACE)
        if exit_code is ExitCode.FINE:
            exit_code = ExitCode.COULD_NOT_TELL
    return FinishedShard(replace(results, shards=(shard,)), exit_code, off_gpu)


def github_jobs(
    matrix: Matrix, session_count: int, shard_count: int | None
) -> Iterator[dict[str, str | list[str]]]:
    """Yield the entries of a GitHub Actions job matrix: one for each device and shard."""
    runners = _runners_of(matrix)
    count = min(shard_count or _DEFAULT_SHARD_COUNT, session_count, MAX_SHARDS // len(runners))
    for device, labels in runners.items():
        for index in range(1, count + 1):
            yield {
                "name": f"{device}-{index}",
                "device": device,
                "runner": labels[0] if len(labels) == 1 else list(labels),
                "shard": f"{index}/{count}",
            }


def gpus_without_runner(matrix: Matrix) -> list[str]:
    """Return the matrix's GPUs that no machine stands for, which can only be predicted."""
    return [gpu for gpu in matrix.settings.gpus if gpu not in matrix.settings.runners]


def _runners_of(matrix: Matrix) -> dict[str, tuple[str, ...]]:
    """Return the labels of the machines for each device."""
    return {_CPU: (_HOSTED_RUNNER,), **matrix.settings.runners}


def _session_off_gpu(results: Results) -> str | None:
    """Return the name of a session whose cells ran, though on no GPU."""
    ran_in = {cell.environment for cell in results.cells if cell.status.ran}
    for environment in results.environments:
        if environment.id in ran_in and not environment.gpu:
            return environment.session
    return None
