"""Reads the requirements in a built package's `METADATA` or `PKG-INFO`."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compat.requirements.model import Declaration, Dependency, where_marked
from compat.requirements.target import Target

_OF_AN_EXTRA = re.compile(r";.*\bextra\b")


def parse(text: str, origin: str, target: Target, chosen: Collection[str]) -> Declaration:
    """Return what a package's metadata declares, with these extras chosen."""
    fields, _ = parse_email(text)
    entries: list[Dependency] = []
    for requirement in map(Requirement, fields.get("requires_dist", ())):
        marker = str(requirement.marker or "")
        entries += where_marked(Dependency.of(requirement), marker, target, chosen)
    name = canonicalize_name(fields.get("name", ""))
    return Declaration(origin, target, tuple(entries), project=name or None)


def required(lines: Iterable[str], target: Target) -> Iterator[Requirement]:
    """Yield the `Requires-Dist` lines that hold with no extra, under canonical names."""
    for line in lines:
        if _OF_AN_EXTRA.search(line):  # most lines are, and parsing is slow
            continue
        with suppress(ValueError):  # old releases have lines that no installer takes today
            requirement = Requirement(line)
            requirement.name = canonicalize_name(requirement.name)
            if target.meets(str(requirement.marker or "")):
                yield requirement
