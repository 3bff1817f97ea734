"""Runs one function in two processes that are joined in a gloo group, as `torchrun` would.

Each is a fork of this one. So it starts at once, and has the project's wrapper and the flash-attn
emulator just as they are here. They talk over the loopback interface.
"""

from __future__ import annotations

import os
import signal
import time
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Callable

import torch
from torch import Tensor

from compat_harness.cells import Outcome, Status
from compat_harness.failures import outcome_of
from compat_harness.measure.scratch import scratch_folder
from compat_harness.workers import endings, forking

RANKS = 2
_PATIENCE = timedelta(seconds=240)  # how long a rank waits for the other
_SECONDS_BETWEEN_POLLS = 0.005


def is_possible(device: str) -> bool:
    """Say whether this machine can run ranks."""
    return forking.is_possible(device) and torch.distributed.is_available()


def on_each_rank(work: Callable[[], Tensor]) -> list[Tensor] | Outcome:
    """Return what `work` gave on each rank, or else the outcome of the first rank that failed."""
    with scratch_folder() as scratch:
        folder = Path(scratch)
        running = {
            forking.fork(partial(_be_rank, rank, work, folder), folder): rank
            for rank in range(RANKS)
        }
        try:
            return _gather(running, folder)
        finally:
            for pid in running:  # or it would wait for the rank that failed
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _gather(running: dict[int, int], folder: Path) -> list[Tensor] | Outcome:
    """Wait for the ranks, and take each that ends out of `running`."""
    results = {}
    while running:
        time.sleep(_SECONDS_BETWEEN_POLLS)
        for pid, rank in list(running.items()):
            code = forking.exit_code_of(pid)
            if code is None:
                continue
            del running[pid]
            if code != 0:
                return endings.during_cell(code, 0, has_real_weights=True)
            results[rank] = torch.load(folder / str(rank), weights_only=False)  # our own file
            if isinstance(results[rank], Outcome):
                return results[rank]  # type: ignore[no-any-return]
    return [results[rank] for rank in range(RANKS)]


def _be_rank(rank: int, work: Callable[[], Tensor], folder: Path) -> None:
    torch.save(_result_of_rank(rank, work, folder), folder / str(rank))


def _result_of_rank(rank: int, work: Callable[[], Tensor], folder: Path) -> Tensor | Outcome:
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(RANKS),
        LOCAL_WORLD_SIZE=str(RANKS),
        MASTER_ADDR="127.0.0.1",
        OMP_NUM_THREADS="1",
        GLOO_SOCKET_IFNAME="lo",
    )
    try:
        store = torch.distributed.FileStore(str(folder / "meeting"), RANKS)
        torch.distributed.init_process_group(
            "gloo", store=store, rank=rank, world_size=RANKS, timeout=_PATIENCE
        )
    except Exception as error:
        reason = outcome_of(error).detail
        return Outcome(Status.NOT_RUN, f"two processes cannot meet on this machine: {reason}")
    try:
        result = work()
        torch.distributed.barrier()  # a rank that left now could cut the other's last message short
    except Exception as error:
        return outcome_of(error)
    return result
