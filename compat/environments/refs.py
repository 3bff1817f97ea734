"""A package from a git ref or another address, in place of a release."""

import json
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from packaging.version import Version

from compat.environments.installer import Installer
from compat.releases.sources import Sources


@dataclass(frozen=True)
class Ref:
    """`address` names the commit, so every environment gets the same code."""

    version: str
    address: str


def settle(name: str, address: str, sources: Sources) -> Ref:
    """Builds the package, which runs its build backend: naming an address opts in to that."""
    with tempfile.TemporaryDirectory(prefix="compat-") as folder:
        installer = Installer(sources, lambda message: None)
        installer.install_beside([f"{name} @ {address}"], Path(sys.executable), Path(folder))
        [built] = distributions(path=[folder])
        origin = json.loads(built.read_text("direct_url.json") or "{}")
        version = Version(built.version).public
    vcs = origin.get("vcs_info")
    if not vcs:
        return Ref(f"{version}+direct", address)
    location, _, fragment = address.partition("#")
    if asked := vcs.get("requested_revision"):
        location = location.removesuffix(f"@{asked}")
    commit = vcs["commit_id"]
    return Ref(f"{version}+g{commit[:7]}", f"{location}@{commit}" + f"#{fragment}" * bool(fragment))
