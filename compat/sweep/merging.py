"""Merges saved results for `compat report`, and saves the merge."""

from collections.abc import Callable, Iterable
from pathlib import Path

from compat.errors import CompatError, ExitCode
from compat.results import store
from compat.results.model import Results
from compat.sweep import diagnoses


def read_and_diagnose(paths: Iterable[Path], say: Callable[[str], None]) -> Results:
    """Merge these files or folders, and add the diagnoses that need no download."""
    return diagnoses.added_to(store.read_merged(paths), say, offline=True)


def save_merge(merged: Results, path: Path) -> bool:
    """Write merged results, and say whether they were written.

    They may replace an earlier merge, which can be made again, but never the results of a run.
    """
    if path.exists() and not _is_earlier_merge(path):
        return False
    store.write(merged, path)
    return True


def exit_code_of_report(results: Results) -> ExitCode:
    """Return success for a report that is whole, however many of its checks failed."""
    return ExitCode.COULD_NOT_TELL if results.missing_shards else ExitCode.FINE


def _is_earlier_merge(path: Path) -> bool:
    try:
        return store.read(path).merged
    except CompatError:  # not a results file, so not ours to replace
        return False
