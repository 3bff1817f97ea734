"""Lends each GPU to one session at a time, across every sweep that shares the cache."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from urllib.parse import quote

from filelock import FileLock, Timeout

from compat.files import cache_root


@contextmanager
def lease(gpus: Sequence[str]) -> Iterator[str | None]:
    """Wait for one of `gpus`, named as in `CUDA_VISIBLE_DEVICES`. With none, yields None."""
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
            time.sleep(0.1)
            continue
        try:
            yield gpu
        finally:
            lock.release()
        return
