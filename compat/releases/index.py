"""Lists and downloads a package's releases, from the places that uv would install it from.

uv cannot list releases, so they are read here, following uv's settings for indexes, retries and
certificates. Each place may be an address or a local path.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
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

_DEFAULT_RETRIES = 3
_DEFAULT_TIMEOUT_S = 30
_STATUSES_TO_RETRY = (429, 500, 502, 503, 504)


class Index:
    """All the user's package sources, seen as one index. A package is listed only once.

    Every failure raises `UnavailableError`.
    """

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._releases: dict[str, list[Release]] = {}
        self._files: dict[str, list[DistributionPackage]] = {}

    def releases(self, package: str) -> list[Release]:
        """Return a package's releases, oldest first. Builds such as `+cpu` count as one."""
        if package not in self._releases:
            with _failing_as(f"cannot list the releases of {package}"):
                self._releases[package] = _group_into_releases(self._all_files(package))
        if not self._releases[package]:
            raise UnavailableError(f"the package index has no release of {package}")
        return self._releases[package]

    def wheels_of(self, package: str, version: str) -> list[tuple[str, str]]:
        """Return the file name and the address of each wheel of a release."""
        return [(file.filename, file.url) for file in self._files_of(package, version, "wheel")]

    def source_of(self, package: str, version: str) -> bytes:
        """Download a release's source archive, its sdist."""
        files = self._files_of(package, version, "sdist")
        if not files:
            raise UnavailableError(f"the package index has no sdist of {package} {version}")
        return self._download(files[0], package, version)

    def archive_of(self, package: str, version: str) -> tuple[str, bytes]:
        """Download a file that holds a release's Python source, and return its name and content."""
        wheels = self._files_of(package, version, "wheel")
        pure_wheels = [file for file in wheels if file.filename.endswith("-none-any.whl")]
        # A compiled wheel is the last choice, since it can be very large.
        files = pure_wheels or self._files_of(package, version, "sdist") or wheels
        if not files:
            raise UnavailableError(f"the package index has no file of {package} {version}")
        return files[0].filename, self._download(files[0], package, version)

    def local_files(self, versions: Mapping[str, str]) -> list[Path]:
        """Return the wheels and sdists of these releases that lie on this machine."""
        locations = self._sources.locations
        files: list[DistributionPackage] = []
        with _failing_as("cannot list the local wheels"):
            for index in filter(_local_path, locations.indexes):
                for name in versions:
                    files += self._read_project_page(index, name)
            for location in filter(_local_path, locations.find_links):
                with suppress(FileNotFoundError):  # uv has its own say on a missing folder
                    files += map(DistributionPackage.from_link, self._read_links(location))
        return [
            path
            for file in files
            if versions.get(canonicalize_name(file.project or "")) == public(file.version or "")
            and (path := _local_path(file.url))
        ]

    def _download(self, file: DistributionPackage, package: str, version: str) -> bytes:
        """Return a file's content, checked against its hash if the index gave one."""
        with _failing_as(f"cannot download {package} {version}"):
            if path := _local_path(file.url):
                return path.read_bytes()
            content = self._get(file.url).content
        expected = file.digests.get("sha256")
        if expected and expected != hashlib.sha256(content).hexdigest():
            raise UnavailableError(f"the download of {package} {version} is damaged")
        return content

    def _files_of(self, package: str, version: str, kind: str) -> list[DistributionPackage]:
        """Return one release's files of one kind, "wheel" or "sdist"."""
        with _failing_as(f"cannot list the files of {package}"):
            files = self._all_files(package)
        of_release = [file for file in files if public(file.version or "") == version]
        return [file for file in of_release if file.package_type == kind]

    def _all_files(self, package: str) -> list[DistributionPackage]:
        if package not in self._files:
            self._files[package] = [*self._indexed_files(package), *self._linked_files(package)]
        return self._files[package]

    def _indexed_files(self, package: str) -> list[DistributionPackage]:
        """Return a package's files on the indexes. uv normally stops at the first that has any."""
        strategy = self._sources.variables.get("UV_INDEX_STRATEGY", "first-index")
        files: list[DistributionPackage] = []
        for index in self._sources.locations.indexes:
            files += self._read_project_page(index, package)
            if files and strategy == "first-index":
                break
        return files

    def _linked_files(self, package: str) -> Iterator[DistributionPackage]:
        """Yield a package's files in the find-links folders and pages."""
        for location in self._sources.locations.find_links:
            for link in self._read_links(location):
                file = DistributionPackage.from_link(link)
                if canonicalize_name(file.project or "") == package:
                    yield file

    def _read_project_page(self, index: str, package: str) -> list[DistributionPackage]:
        """Return the files that one index lists for a package, or none if it lacks the package."""
        if folder := _local_path(index):
            page = folder / package / "index.html"
            if not page.exists():
                return []
            address = page.absolute().as_uri()
            return ProjectPage.from_html(package, page.read_bytes(), address).packages
        try:
            client = PyPISimple(index, session=self._session())
            return client.get_project_page(package, timeout=self._timeout()).packages
        except NoSuchProjectError:
            return []

    def _read_links(self, location: str) -> list[Link]:
        """Return the files in a folder, or the links on a local or remote page."""
        path = _local_path(location)
        if path is None:
            response = self._get(location)
            return RepositoryPage.from_html(response.content, response.url).links
        if path.is_dir():
            return [Link(file.name, file.absolute().as_uri(), {}) for file in path.iterdir()]
        return RepositoryPage.from_html(path.read_bytes(), path.absolute().as_uri()).links

    def _get(self, address: str) -> requests.Response:
        response = self._session().get(address, timeout=self._timeout())
        response.raise_for_status()
        return response

    def _session(self) -> requests.Session:
        """Return an HTTP session that follows uv's settings. Every request starts here."""
        if is_on("UV_OFFLINE"):
            raise UnavailableError("UV_OFFLINE is set, so the package index is not asked")
        session = requests.Session()
        session.verify = self._sources.variables.get("SSL_CERT_FILE") or True
        retry = Retry(
            total=int(self._sources.variables.get("UV_HTTP_RETRIES", _DEFAULT_RETRIES)),
            backoff_factor=0.3,
            status_forcelist=_STATUSES_TO_RETRY,
            raise_on_status=False,  # the last response is returned, so its status can be shown
            respect_retry_after_header=False,  # a server may ask for a wait of hours
        )
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        return session

    def _timeout(self) -> float:
        return float(self._sources.variables.get("UV_HTTP_TIMEOUT", _DEFAULT_TIMEOUT_S))


@contextmanager
def _failing_as(message: str) -> Iterator[None]:
    """Turn a failure of the network or the disk into an `UnavailableError` with this message."""
    try:
        yield
    except (OSError, ValueError) as error:
        # The error's own text is dropped, since it shows the address and any token in that.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        raise UnavailableError(f"{message}: {cause}") from None


def _local_path(location: str) -> Path | None:
    """Return the path that a location names on this machine, or None if it is remote."""
    if location.startswith("file:"):
        return Path(url2pathname(urlsplit(location).path))
    return None if "://" in location else Path(location)


def _group_into_releases(files: Iterable[DistributionPackage]) -> list[Release]:
    """Return the releases that these files make up, oldest first."""
    by_version: dict[Version, list[DistributionPackage]] = {}
    for file in files:
        try:
            version = Version(Version(file.version or "").public)
        except InvalidVersion:  # some very old uploads have a version that no installer accepts
            continue
        by_version.setdefault(version, []).append(file)
    return [_release_of(version, by_version[version]) for version in sorted(by_version)]


def _release_of(version: Version, files: list[DistributionPackage]) -> Release:
    """Describe a release from its files. It is yanked only if every one of them is."""
    upload_days = [file.upload_time.date() for file in files if file.upload_time]
    build_tags = [Version(file.version or "").local for file in files]
    return Release(
        version,
        published=min(upload_days, default=None),
        yanked=all(file.is_yanked for file in files),
        builds=frozenset(tag for tag in build_tags if tag),
    )
