"""Keeps a sweep's workspaces, so that `--resume` can go on from them.

They lie in the cache and not beside the results, because they still hold this machine's paths.
Beside them is a fingerprint of all that the sweep depends on. A sweep is resumed only while that is
unchanged, or its results would mix two different tests.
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

_KEPT_SECONDS = 30 * 24 * 60 * 60
_FINGERPRINTS = "sweep.json"
# A change to one of the project's files counts if it has one of these suffixes.
_SOURCE_SUFFIXES = (
    ".py", ".pyx", ".toml", ".cfg", ".ini", ".yaml", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h",
)  # fmt: skip


@contextmanager
def journals(
    plans: list[SessionPlan], out: Path, *, resume: bool, say: Callable[[str], None]
) -> Iterator[Path | None]:
    """Hold the folder of workspaces for the sweep that writes to `out`.

    Yields None if the cache cannot hold one. The sweep can then run, but not be resumed.
    """
    folder = cache.progress_store() / _digest(os.fsencode(out.resolve()))
    with ExitStack() as held:
        usable_folder: Path | None = folder
        try:
            folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            held.enter_context(FileLock(folder.with_suffix(".lock"), timeout=0))
            _remove_old_sweeps(keep=folder)
            goes_on = _resume_or_start(folder, _fingerprints(plans), resume=resume)
            if resume and not goes_on:
                say(f"Nothing to resume in {out}; running every cell.")
        except Timeout:
            message = f"{out}: another sweep is writing here; choose another --out"
            raise InputError(message) from None
        except OSError as error:
            say(f"This sweep cannot be resumed: {folder.parent}: {error.strerror}")
            usable_folder = None
        yield usable_folder


def _resume_or_start(folder: Path, fingerprints: dict[str, str], *, resume: bool) -> bool:
    """Say whether the earlier sweep goes on. If it does not, empty the folder for a new one."""
    record = folder / _FINGERPRINTS
    earlier = _read_fingerprints(record) if resume else None
    if not earlier:
        record.unlink(missing_ok=True)  # first, so that a half-emptied folder is never resumed
        shutil.rmtree(folder, ignore_errors=True)
        write_whole(record, json.dumps(fingerprints))
        return False
    for subject, fingerprint in fingerprints.items():
        if fingerprint != earlier.get(subject):
            raise InputError(f"--resume: {subject} changed since that sweep; run without it")
    return True


def _read_fingerprints(record: Path) -> dict[str, str] | None:
    try:
        return dict(json.loads(record.read_bytes()))
    except (OSError, ValueError, TypeError):  # there was no sweep, or its record is damaged
        return None


def _remove_old_sweeps(keep: Path) -> None:
    for folder in keep.parent.iterdir():
        with suppress(OSError):  # it is a lock file, or another sweep removed it first
            if folder != keep and time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(folder)


def _fingerprints(plans: list[SessionPlan]) -> dict[str, str]:
    """Return a fingerprint of each thing that the sweep depends on, under its name in messages."""
    # `rerun` says how the matrix was named on the command line, which does not matter.
    planned = TypeAdapter(list[SessionPlan]).dump_json([replace(plan, rerun=()) for plan in plans])
    # Every session has the same existing environment and the same project, if it has any.
    existing = [
        interpreter.inspect(plan.existing).versions() for plan in plans[:1] if plan.existing
    ]
    project = b"".join(_project_digests(plans[0])) if plans else b""
    return {
        "compat's version": __version__,
        "the matrix, or a release that it selects,": _digest(planned),
        "the environment": _digest(repr(existing).encode()),
        "the project": _digest(project),
    }


def _project_digests(plan: SessionPlan) -> Iterator[bytes]:
    """Yield the name and hash of each source file of the project."""
    for root in _project_paths(plan):
        files = source_files(root, _SOURCE_SUFFIXES) if root.is_dir() else [root]
        for file in files:
            with suppress(OSError):
                yield os.fsencode(file) + hashlib.sha256(file.read_bytes()).digest()


def _project_paths(plan: SessionPlan) -> Iterator[Path]:
    """Yield what the project installs from this machine, its tests and its conftest.py."""
    if plan.project is None:
        return
    for requirement in plan.recipe.project:
        if "file:" in requirement:
            address = requirement[requirement.index("file:") :]
            yield Path(url2pathname(urlsplit(address).path))
    for test in plan.project.tests:
        yield Path(plan.project.folder, test.partition("::")[0])
    yield Path(plan.project.folder, "conftest.py")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[: cache.KEY_LENGTH]
