"""Rewrite compat/facts/model_support.json from the newest patch of each transformers minor."""

import json
import subprocess
import tempfile
from pathlib import Path

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from compat.facts.model_support import FLAGS, TABLE
from compat.machine.transformers_source import TransformersSource
from compat.releases import selection
from compat.releases.index import Index
from compat.releases.sources import Sources
from compat_harness.versions import minor

Flags = list[bool | None]


def read(version: str, sources: Sources) -> dict[str, Flags]:
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--no-deps", "--target", folder]
        command = [find_uv_bin(), *install, f"transformers=={version}"]
        subprocess.run(command, check=True, env=sources.variables)
        source = TransformersSource(Path(folder, "transformers"))
        found = {kind: source.support(kind) for kind in source.model_types}
    return {kind: [getattr(support, flag) for flag in FLAGS] for kind, support in found.items()}


def main() -> None:
    sources = Sources()
    listed = Index(sources).releases("transformers")
    versions = [str(r.version) for r in selection.newest_patches(SpecifierSet(">=4.31"), listed)]
    changes: dict[str, dict[str, Flags | None]] = {}
    before: dict[str, Flags] = {}
    for version in versions:
        now = read(version, sources)
        for kind in now.keys() | before.keys():
            if now.get(kind) != before.get(kind):
                changes.setdefault(kind, {})[minor(version)] = now.get(kind)
        before = now
    about = f"Made by scripts/model_support.py. From each minor: {FLAGS}, or null once removed."
    rows = ",\n".join(
        f"{json.dumps(kind)}: {json.dumps(changes[kind])}" for kind in sorted(changes)
    )
    head = f'"about": {json.dumps(about)},\n"releases": {json.dumps(versions)}'
    TABLE.write_text(f'{{{head},\n"types": {{\n{rows}\n}}}}\n', encoding="utf-8")


if __name__ == "__main__":
    main()
