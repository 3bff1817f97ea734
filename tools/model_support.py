"""Rewrite compat/facts/model_support.json from the source of every minor release of transformers.

Run it after a release of transformers. It downloads the newest patch of each minor release, and
reads the flags by which each model type allows sdpa, flash-attn and flex attention. To stay
small, the table has a type's flags only for the releases in which they changed.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from compat.facts.model_support import FLAGS, TABLE
from compat.index import selection
from compat.index.listing import Index
from compat.index.sources import Sources
from compat.machine.transformers_source import TransformersSource
from compat_harness.versions import minor

RELEASES_TO_READ = SpecifierSet(">=4.31")

Flags = list[bool | None]
# For each model type, its new flags by the minor release that changed them. None is a removal.
Changes = dict[str, dict[str, Flags | None]]


def read_flags(version: str, sources: Sources) -> dict[str, Flags]:
    """Download one release of transformers, and return the flags of each of its model types."""
    flags_by_type = {}
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--no-deps", "--target", folder]
        command = [find_uv_bin(), *install, f"transformers=={version}"]
        subprocess.run(command, check=True, env=sources.variables)
        source = TransformersSource(Path(folder, "transformers"))
        for model_type in source.model_types:
            support = source.support(model_type)
            flags_by_type[model_type] = [getattr(support, flag) for flag in FLAGS]
    return flags_by_type


def find_changes(versions: list[str], sources: Sources) -> Changes:
    """Read the releases from the oldest up, and return what each of them changed."""
    changes: Changes = {}
    previous: dict[str, Flags] = {}
    for version in versions:
        current = read_flags(version, sources)
        for model_type in current.keys() | previous.keys():
            if current.get(model_type) != previous.get(model_type):
                changes.setdefault(model_type, {})[minor(version)] = current.get(model_type)
        previous = current
    return changes


def table_text(versions: list[str], changes: Changes) -> str:
    """Return the table as JSON with one line for each model type, which keeps its diffs small."""
    about = f"Made by tools/model_support.py. From each minor: {FLAGS}, or null once removed."
    head = f'"about": {json.dumps(about)},\n"releases": {json.dumps(versions)}'
    rows = ",\n".join(
        f"{json.dumps(model_type)}: {json.dumps(changes[model_type])}"
        for model_type in sorted(changes)
    )
    return f'{{{head},\n"types": {{\n{rows}\n}}}}\n'


def main() -> None:
    """Read every release, and write the table."""
    sources = Sources()
    published = Index(sources).releases("transformers")
    newest_patches = selection.newest_patches(RELEASES_TO_READ, published)
    versions = [str(release.version) for release in newest_patches]
    TABLE.write_text(table_text(versions, find_changes(versions, sources)), encoding="utf-8")


if __name__ == "__main__":
    main()
