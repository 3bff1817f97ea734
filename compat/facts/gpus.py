"""GPU names and aliases."""

import re

from compat.facts import table


def _plain(name: str) -> str:
    """Older drivers leave the brand words out."""
    return re.sub(r"nvidia|geforce|tesla|[^a-z0-9]", "", name.lower())


def alias_of(name: str) -> str:
    """The short name that results use for a GPU, whether or not the table has it."""
    plain = _plain(name)
    return next((a for a, row in table("gpus").items() if _plain(row["name"]) == plain), plain)
