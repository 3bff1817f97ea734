"""Notices when a package on this machine changes while its version stays the same.

A developer rebuilds a wheel many times under one version. Such files are told apart by their size
and times, since to read a wheel of torch on every run would be slow.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from compat.environments.spec import EnvironmentSpec
from compat.files import stamp
from compat_harness.versions import public


def of_releases(spec: EnvironmentSpec, versions: Mapping[str, str]) -> str:
    """Return a hash of the local wheels and sdists of these releases, and of the pins."""
    wanted = {name: public(version) for name, version in {**spec.pins, **versions}.items()}
    return hash_of(local_files(spec, wanted))


def with_local_wheels(spec: EnvironmentSpec, versions: Mapping[str, str]) -> list[str]:
    """Return the names of those of the releases that have a wheel on this machine."""
    wanted = {name: public(version) for name, version in versions.items()}
    wheels = [file for file in local_files(spec, wanted) if file.suffix == ".whl"]
    return sorted({canonicalize_name(wheel.name.partition("-")[0]) for wheel in wheels})


def local_files(spec: EnvironmentSpec, versions: Mapping[str, str]) -> list[Path]:
    """Return the wheels and sdists of these releases that lie on this machine."""
    places = (*spec.sources.locations.indexes, *spec.sources.locations.find_links)
    if all(place.startswith(("http://", "https://")) for place in places):
        return []
    from compat.index.listing import Index  # late, as it takes a third of a session's start

    return Index(spec.sources).local_files(versions)


def hash_of(files: Iterable[Path]) -> str:
    """Return a hash that changes whenever one of the files is written, replaced or removed."""
    stamps = sorted((str(file), stamp(file)) for file in files)
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()
