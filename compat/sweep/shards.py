"""Splits one plan over many machines."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from compat.errors import InputError, unknown
from compat.matrix.loading import Matrix
from compat.results.model import MAX_SHARDS, Results, Shard
from compat.sweep.plan import SessionPlan

CPU = "cpu"
_HOSTED_RUNNER = "ubuntu-latest"
_USUAL_MOST = 8


def parse(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS:
        raise InputError(f"--shard {text}: write it as I/N, with 1 <= I <= N <= {MAX_SHARDS}")
    return int(found[1]), int(found[2])


def runners_of(matrix: Matrix) -> dict[str, tuple[str, ...]]:
    """The labels of the machines for each device."""
    return {CPU: (_HOSTED_RUNNER,), **matrix.settings.runners}


def select(
    matrix: Matrix, plans: Sequence[SessionPlan], part: tuple[int, int], runner: str | None
) -> tuple[list[SessionPlan], Shard]:
    """Environments are dealt out in turn, since neighbouring releases cost about the same."""
    index, count = part
    content = json.dumps([[plan.name, *map(str, plan.cases)] for plan in plans])
    shard = Shard(hashlib.sha256(content.encode()).hexdigest()[:12], index, count)
    if runner is not None:
        if runner not in runners_of(matrix):
            raise InputError(f"--runner: {unknown('runner', runner, runners_of(matrix))}")
        shard = replace(shard, runner=runner, runners=tuple(runners_of(matrix)))
    return list(plans[index - 1 :: count]), shard


def off_gpu(results: Results) -> str | None:
    """A session whose cells ran, though on no GPU."""
    ran = {cell.environment for cell in results.cells if cell.status.ran}
    return next((e.session for e in results.environments if e.id in ran and not e.gpu), None)


def github_jobs(
    matrix: Matrix, environments: int, count: int | None
) -> Iterator[dict[str, str | list[str]]]:
    runners = runners_of(matrix)
    count = min(count or _USUAL_MOST, environments, MAX_SHARDS // len(runners))
    for device, labels in runners.items():
        for index in range(1, count + 1):
            yield {
                "name": f"{device}-{index}",
                "device": device,
                "runner": labels[0] if len(labels) == 1 else list(labels),
                "shard": f"{index}/{count}",
            }
