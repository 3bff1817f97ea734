"""Provides a temporary folder whose removal cannot fail a check."""

from __future__ import annotations

import shutil
import tempfile
from contextlib import contextmanager
from typing import Iterator


@contextmanager
def scratch_folder() -> Iterator[str]:
    """Yield a new folder, and then remove as much of it as can be.

    A loaded model may keep its files mapped into memory, and Windows cannot delete such a file.
    `tempfile.TemporaryDirectory` would raise, and the release under test would get the blame.
    """
    folder = tempfile.mkdtemp(prefix="compat-")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
