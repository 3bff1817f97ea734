"""Reads the whole history at once, for whatever compares its releases.

`read(folder)` gives a `Chronicle`: for each slot, what every release that ran it found. A *slot* is
one check on one model and attention path. The cells lose the fields that only repeat their slot or
their environment, so that hundreds of thousands take seconds to read, and fit in memory.

Cells come without the labels that their files hold. `labelling.Labeller` gives today's.
"""

import gc
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from compat.chronicle.folder import Folder, Slot
from compat.environments.spec import FLASH_ATTN
from compat.errors import InputError
from compat.files import read_text
from compat.results.model import Environment
from compat_harness.cells import Case, Status
from compat_harness.fingerprint import Fingerprint

_LIMIT_MB = 256


class Entry(NamedTuple):
    """What one release found in one slot. The fields are those of a results file's cell."""

    environment: Environment
    status: Status
    detail: str
    difference: float | None = None
    tolerance: float | None = None
    exception: str | None = None
    traceback: str | None = None
    fingerprint: Fingerprint | None = None

    @property
    def was_checked(self) -> bool:
        """Say whether the cell tells anything about its release, if only that it declines."""
        return self.status not in (Status.NOT_RUN, Status.UNRESOLVABLE)


@dataclass
class Chronicle:
    """Every cell of the history. Releases are oldest first, here and in each slot's entries."""

    releases: list[str] = field(default_factory=list)  # those that have a file
    entries: dict[Slot, dict[str, Entry]] = field(default_factory=dict)


@dataclass(slots=True)
class _StoredCell:
    environment: str
    family: str
    attention: str
    dtype: str
    check: str
    status: Status
    detail: str
    difference: float | None = None
    tolerance: float | None = None
    exception: str | None = None
    traceback: str | None = None
    fingerprint: Fingerprint | None = None


@dataclass(slots=True)
class _StoredFile:
    environments: list[Environment]
    cells: list[_StoredCell]


_FILE = TypeAdapter(_StoredFile)


def read(folder: Folder, releases: Collection[str] | None = None) -> Chronicle:
    """Return the cells of these releases, or of all. Raise `InputError` for a damaged file."""
    chronicle = Chronicle()
    gc.disable()  # it would search the growing heap again and again, and find nothing to free
    try:
        for release in folder.releases():
            if releases is None or release in releases:
                _add_file(chronicle, release, folder.file_of(release))
    finally:
        gc.enable()
    return chronicle


def _add_file(chronicle: Chronicle, release: str, path: Path) -> None:
    """Add one release's file, which must be newer than those that were added before."""
    try:
        stored = _FILE.validate_json(read_text(path, _LIMIT_MB))
    except ValidationError as error:
        raise InputError(f"{path}: not a results file: {error.errors()[0]['msg']}") from error
    environments = {environment.id: environment for environment in stored.environments}
    chronicle.releases.append(release)
    for cell in stored.cells:
        environment = environments.get(cell.environment)
        if environment is None:
            raise InputError(f"{path}: a cell names an environment that is not listed")
        case = Case(cell.family, cell.attention, cell.dtype, cell.check)
        slot = Slot(case, environment.pins.get(FLASH_ATTN, ""))
        chronicle.entries.setdefault(slot, {})[release] = Entry(
            environment,
            cell.status,
            cell.detail,
            cell.difference,
            cell.tolerance,
            cell.exception,
            cell.traceback,
            cell.fingerprint,
        )
