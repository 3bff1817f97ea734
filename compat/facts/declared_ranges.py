"""What some packages declare that they need of torch, transformers and their kin, by release.

An installed package has this in its metadata. A pasted report has only versions, and this table
stands in, so that no index has to be asked. For each package it has the releases at which the
requirements change, oldest first, and the last that was read. tools/declared_ranges.py writes it.
"""

import json
import re
from functools import cache
from pathlib import Path

from packaging.version import Version

TABLE = Path(__file__).with_suffix(".json")
_PUBLISHED_VERSION = re.compile(r"[\d.]+(\.post\d+)?")  # no one's own build


def of(package: str, version: str) -> list[str]:
    """Return a release's requirements, or none if the table does not reach that release."""
    changes = _table().get(package, {})
    if not changes or not _PUBLISHED_VERSION.fullmatch(version):
        return []
    earlier = [change for change in changes if Version(change) <= Version(version)]
    is_beyond = Version(version) > Version(next(reversed(changes)))
    return changes[earlier[-1]] if earlier and not is_beyond else []


@cache
def _table() -> dict[str, dict[str, list[str]]]:
    return dict(json.loads(TABLE.read_bytes()))
