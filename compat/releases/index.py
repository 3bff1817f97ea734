"""Lists a package's releases from the places that uv would install it from."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pypi_simple import (
    DistributionPackage,
    Link,
    NoSuchProjectError,
    ProjectPage,
    PyPISimple,
    RepositoryPage,
)
from requests.adapters import HTTPAdapter, Retry

from compat.errors import UnavailableError
from compat.releases.sources import Sources, is_on


@dataclass(frozen=True)
class Release:
    version: Version
    published: date | None = None
    yanked: bool = False


class Index:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._releases: dict[str, list[Release]] = {}

    def releases(self, package: str) -> list[Release]:
        """Oldest first. Builds of one version, such as `+cpu`, count as one release."""
        if package not in self._releases:
            try:
                self._releases[package] = _grouped(self._files(package))
            except (OSError, ValueError) as error:
                # The error's own text would show the address, and any token in it.
                status = getattr(getattr(error, "response", None), "status_code", None)
                cause = f"HTTP {status}" if status else type(error).__name__
                raise UnavailableError(f"cannot list the releases of {package}: {cause}") from None
        if not self._releases[package]:
            raise UnavailableError(f"the package index has no release of {package}")
        return self._releases[package]

    def _files(self, package: str) -> list[DistributionPackage]:
        locations, variables = self._sources.locations, self._sources.variables
        files: list[DistributionPackage] = []
        for index in locations.indexes:
            files += self._project_page(index, package)
            if files and variables.get("UV_INDEX_STRATEGY", "first-index") == "first-index":
                break
        for location in locations.find_links:
            linked = (DistributionPackage.from_link(link) for link in self._links(location))
            files += [file for file in linked if canonicalize_name(file.project or "") == package]
        return files

    def _project_page(self, index: str, package: str) -> list[DistributionPackage]:
        if folder := _local(index):
            page = folder / package / "index.html"
            return (
                ProjectPage.from_html(package, page.read_bytes()).packages if page.exists() else []
            )
        try:
            client = PyPISimple(index, session=self._session())
            return client.get_project_page(package, timeout=self._timeout()).packages
        except NoSuchProjectError:
            return []

    def _links(self, location: str) -> list[Link]:
        path = _local(location)
        if path and path.is_dir():
            return [Link(file.name, file.absolute().as_uri(), {}) for file in path.iterdir()]
        if path:
            return RepositoryPage.from_html(path.read_bytes()).links
        response = self._session().get(location, timeout=self._timeout())
        response.raise_for_status()
        return RepositoryPage.from_html(response.content).links

    def _session(self) -> requests.Session:
        if is_on("UV_OFFLINE"):
            raise UnavailableError("UV_OFFLINE is set: only a matrix of exact pins plans offline")
        session = requests.Session()
        session.verify = self._sources.variables.get("SSL_CERT_FILE") or True
        retry = Retry(
            total=int(self._sources.variables.get("UV_HTTP_RETRIES", 3)),
            backoff_factor=0.3,
            status_forcelist=(429, 500, 502, 503, 504),
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        return session

    def _timeout(self) -> float:
        return float(self._sources.variables.get("UV_HTTP_TIMEOUT", 30))


def _local(location: str) -> Path | None:
    if location.startswith("file:"):
        return Path(url2pathname(urlsplit(location).path))
    return None if "://" in location else Path(location)


def _grouped(files: Iterable[DistributionPackage]) -> list[Release]:
    by_version: dict[Version, list[DistributionPackage]] = {}
    for file in files:
        try:
            by_version.setdefault(Version(Version(file.version or "").public), []).append(file)
        except InvalidVersion:
            continue
    return [
        Release(
            version,
            min((file.upload_time.date() for file in group if file.upload_time), default=None),
            all(file.is_yanked for file in group),
        )
        for version, group in sorted(by_version.items())
    ]
