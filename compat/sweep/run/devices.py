"""Lends each GPU to one session at a time, across every run of compat that shares the cache.

Two on one GPU could run it out of memory, which would look like a fault of the releases under test.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from urllib.parse import quote

from filelock import FileLock, Timeout

from compat.files import cache_root

_SECONDS_BETWEEN_TRIES = 0.1


@contextmanager
def lease(gpus: Sequence[str]) -> Iterator[str | None]:
    """Wait until one of the GPUs is free, and hold it. If there are none, yield None at once.

    GPUs are named as in `CUDA_VISIBLE_DEVICES`. A lease is a file lock, so it ends with its holder.
    """
    if not gpus:
        yield None
        return
    folder = cache_root() / "gpus"
    folder.mkdir(parents=True, exist_ok=True)
    for gpu in cycle(gpus):
        lock = FileLock(folder / f"{quote(gpu, safe='')}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            time.sleep(_SECONDS_BETWEEN_TRIES)
            continue
        try:
            yield gpu
        finally:
            lock.release()
        return
