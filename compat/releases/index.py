"""Lists a package's releases from the places that uv would install it from."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
from compat.releases.selection import Release
from compat.releases.sources import Sources, is_on
from compat_harness.versions import public


class Index:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._releases: dict[str, list[Release]] = {}
        self._listed: dict[str, list[DistributionPackage]] = {}

    def releases(self, package: str) -> list[Release]:
        """Oldest first. Builds of one version, such as `+cpu`, count as one release."""
        if package not in self._releases:
            with _failing_as(f"cannot list the releases of {package}"):
                self._releases[package] = _grouped(self._files(package))
        if not self._releases[package]:
            raise UnavailableError(f"the package index has no release of {package}")
        return self._releases[package]

    def wheels_of(self, package: str, version: str) -> list[tuple[str, str]]:
        """The file name and the address of each."""
        return [(file.filename, file.url) for file in self._files_of(package, version, "wheel")]

    def source_of(self, package: str, version: str) -> bytes:
        """A release's sdist."""
        files = self._files_of(package, version, "sdist")
        if not files:
            raise UnavailableError(f"the package index has no sdist of {package} {version}")
        return self._download(files[0], package, version)

    def archive_of(self, package: str, version: str) -> tuple[str, bytes]:
        """The name and content of a file with the release's Python: a pure wheel, if any."""
        wheels = self._files_of(package, version, "wheel")
        pure = [file for file in wheels if file.filename.endswith("-none-any.whl")]
        files = pure or self._files_of(package, version, "sdist") or wheels
        if not files:
            raise UnavailableError(f"the package index has no file of {package} {version}")
        return files[0].filename, self._download(files[0], package, version)

    def _download(self, file: DistributionPackage, package: str, version: str) -> bytes:
        with _failing_as(f"cannot download {package} {version}"):
            if path := _local(file.url):
                return path.read_bytes()
            response = self._session().get(file.url, timeout=self._timeout())
            response.raise_for_status()
        digest = file.digests.get("sha256")
        if digest and digest != hashlib.sha256(response.content).hexdigest():
            raise UnavailableError(f"the download of {package} {version} is damaged")
        return response.content

    def _files_of(self, package: str, version: str, kind: str) -> list[DistributionPackage]:
        with _failing_as(f"cannot list the files of {package}"):
            files = self._files(package)
        return [f for f in files if f.package_type == kind and public(f.version or "") == version]

    def _files(self, package: str) -> list[DistributionPackage]:
        if package not in self._listed:
            self._listed[package] = self._list(package)
        return self._listed[package]

    def _list(self, package: str) -> list[DistributionPackage]:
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
                ProjectPage.from_html(package, page.read_bytes(), page.absolute().as_uri()).packages
                if page.exists()
                else []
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
            return RepositoryPage.from_html(path.read_bytes(), path.absolute().as_uri()).links
        response = self._session().get(location, timeout=self._timeout())
        response.raise_for_status()
        return RepositoryPage.from_html(response.content, response.url).links

    def _session(self) -> requests.Session:
        if is_on("UV_OFFLINE"):
            raise UnavailableError("UV_OFFLINE is set, so the package index is not asked")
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


@contextmanager
def _failing_as(message: str) -> Iterator[None]:
    """An error's own text would show the address, and any token in it."""
    try:
        yield
    except (OSError, ValueError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        raise UnavailableError(f"{message}: {cause}") from None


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
            frozenset(filter(None, (Version(file.version or "").local for file in group))),
        )
        for version, group in sorted(by_version.items())
    ]
