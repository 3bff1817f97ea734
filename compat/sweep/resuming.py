"""Keeps a sweep's journals, so that `--resume` can go on from them.

They lie in the cache and not beside the results, since nothing private has been taken out of them.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from compat import __version__
from compat.environments import cache
from compat.errors import InputError
from compat.files import source_files, write_whole
from compat.machine import interpreter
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
) -> Iterator[Path | None]:
    """The folder for the sweep that writes to `out`; None if the cache cannot hold one."""
    folder = cache.progress_store() / _digest(os.fsencode(out.resolve()))
    with ExitStack() as held:
        try:
            folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            held.enter_context(FileLock(folder.with_suffix(".lock"), timeout=0))
            _expire(folder)
            if not _prepare(folder, _fingerprints(plans), resume=resume) and resume:
                say(f"Nothing to resume in {out}; running every cell.")
            is_kept = True
        except Timeout:
            raise InputError(
                f"{out}: another sweep is writing here; choose another --out"
            ) from None
        except OSError as error:
            say(f"This sweep cannot be resumed: {folder.parent}: {error.strerror}")
            is_kept = False
        yield folder if is_kept else None


def _prepare(folder: Path, now: dict[str, str], *, resume: bool) -> bool:
    """Returns whether the earlier sweep goes on. If not, its journals are removed."""
    record, before = folder / "sweep.json", None
    with suppress(OSError, ValueError, TypeError):
        before = dict(json.loads(record.read_bytes())) if resume else None
    if before and (changed := [key for key in now if now[key] != before.get(key)]):
        raise InputError(f"--resume: {changed[0]} changed since that sweep; run without it")
    if not before:
        record.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        write_whole(record, json.dumps(now))
    return bool(before)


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
