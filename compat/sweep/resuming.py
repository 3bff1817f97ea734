"""Keeps a sweep's journals, so that `--resume` can go on from them.

They lie in the cache and not beside the results, since nothing private has been taken out of them.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from compat import __version__
from compat.errors import InputError
from compat.files import source_files, write_whole
from compat.machine import interpreter
from compat.sweep import cache
from compat.sweep.plan import SessionPlan

_KEPT_DAYS = 30
_SOURCE = (
    ".py",
    ".pyx",
    ".toml",
    ".cfg",
    ".ini",
    ".c",
    ".cc",
    ".cpp",
    ".cu",
    ".cuh",
    ".h",
    ".yaml",
)


@contextmanager
def journals(
    plans: list[SessionPlan], out: Path, *, resume: bool, say: Callable[[str], None]
) -> Iterator[Path]:
    """The folder for the sweep that writes to `out`. It is emptied, unless that sweep resumes."""
    folder = cache.progress_store() / _digest(os.fsencode(out.resolve()))
    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{out}: another sweep is writing here; choose another --out") from None
    try:
        _expire(folder)
        now, before = _fingerprints(plans), None
        with suppress(OSError, ValueError, TypeError):
            before = dict(json.loads((folder / "sweep.json").read_bytes()))
        if resume and before and (changed := [k for k in now if now[k] != before.get(k)]):
            raise InputError(f"--resume: {changed[0]} changed since that sweep; run without it")
        if resume and not before:
            say(f"Nothing to resume in {out}; running every cell.")
        if not (resume and before):
            (folder / "sweep.json").unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
        write_whole(folder / "sweep.json", json.dumps(now))
        yield folder
    finally:
        lock.release()


def _expire(own: Path) -> None:
    for each in own.parent.iterdir():
        with suppress(OSError):
            if each != own and time.time() - each.stat().st_mtime > _KEPT_DAYS * 86400:
                shutil.rmtree(each)


def _fingerprints(plans: list[SessionPlan]) -> dict[str, str]:
    # How the matrix was named on the command line does not matter.
    planned = TypeAdapter(list[SessionPlan]).dump_json([replace(p, rerun=()) for p in plans])
    existing = [interpreter.inspect(p.existing).versions() for p in plans[:1] if p.existing]
    return {
        "compat's version": __version__,
        "the matrix, or a release that it selects,": _digest(planned),
        "the environment": _digest(repr(existing).encode()),
        "the project": _digest(b"".join(_project_digests(plans[0])) if plans else b""),
    }


def _project_digests(plan: SessionPlan) -> Iterator[bytes]:
    if plan.project is None:
        return
    local = (each[each.index("file:") :] for each in plan.recipe.project if "file:" in each)
    roots = [Path(url2pathname(urlsplit(each).path)) for each in local]
    roots += [Path(plan.project.folder, each.partition("::")[0]) for each in plan.project.tests]
    for root in (*roots, Path(plan.project.folder, "conftest.py")):
        for file in source_files(root, _SOURCE) if root.is_dir() else [root]:
            with suppress(OSError):
                yield os.fsencode(file) + hashlib.sha256(file.read_bytes()).digest()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[: cache.KEY_LENGTH]
