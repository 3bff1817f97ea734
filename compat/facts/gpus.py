"""GPU names and aliases."""

import re

from compat.facts import table
from compat_harness.versions import release


def _plain(name: str) -> str:
    """Older drivers leave the brand words out."""
    return re.sub(r"nvidia|geforce|tesla|[^a-z0-9]", "", name.lower())


def alias_of(name: str) -> str:
    """The short name that results use for a GPU, whether or not the table has it."""
    plain = _plain(name)
    return next((a for a, row in table("gpus").items() if _plain(row["name"]) == plain), plain)


def identify(name: str) -> tuple[str, str | None]:
    """The full name and the compute capability of an alias, a product name, `sm_86` or `8.6`."""
    text = name.strip().lower()
    if number := re.fullmatch(r"(?:sm_?(\d{1,2})(\d)[af]?|(\d{1,2})\.(\d))", text):
        major, minor = filter(None, number.groups())
        return f"sm_{major}{minor}", f"{int(major)}.{minor}"
    plain = _plain(name)
    for alias, row in table("gpus").items():
        if plain in (_plain(alias), _plain(row["name"])):
            return row["name"], row["capability"]
    spaced = re.sub(r"([rg]tx)[ _-]*", r"\1 ", text)
    lines = table("gpu_names")["lines"]
    return name.strip(), next((cc for pattern, cc in lines if re.search(pattern, spaced)), None)


def is_newer_than_tables(capability: str) -> bool:
    return release(capability) > max(release(row["capability"]) for row in table("gpus").values())


def architecture_of(capability: str | None) -> str | None:
    rows = (row for row in table("gpus").values() if row["capability"] == capability)
    return next((str(row["architecture"]) for row in rows), None)
