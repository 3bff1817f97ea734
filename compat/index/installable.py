"""Judges which releases can be installed, for one Python on this machine.

uv cannot say that of a whole list, and asking it about each release would take too long. So each is
judged by what the index says of its files, and then uv is asked about the newest.
"""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from platform import python_version

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import DistributionPackage

from compat.errors import CompatError
from compat.index.sources import Sources
from compat.index.uv import CompileRequest
from compat.index.uv.errors import NoSolutionError
from compat_harness.versions import public

_PLAIN_VERSION = re.compile(r"3\.\d+(\.\d+)?")
_ANY_LATE_PATCH = 99  # so that "3.11" meets a bound such as >=3.11.4


@dataclass(frozen=True)
class ReleaseFile:
    """One file of a release, and where it was listed."""

    listed: DistributionPackage
    location: str  # an index, or a folder or page of wheels (`--find-links`)
    is_on_index: bool = True  # `exclude-newer` does not apply to find-links

    @property
    def is_wheel(self) -> bool:
        return self.listed.package_type == "wheel"

    @property
    def is_pure_wheel(self) -> bool:
        """Say whether it is a wheel with no compiled code, which makes it small."""
        return self.listed.filename.endswith("-none-any.whl")


class InstallTarget:
    """The Python that packages are to be installed for, and the settings that uv will have."""

    def __init__(self, sources: Sources, python: str | None) -> None:
        self._sources = sources
        self._request = python
        self._cutoffs: dict[tuple[str, str], datetime | None] = {}

    def obstacle(self, package: str, files: Sequence[ReleaseFile]) -> str | None:
        """Return why none of a release's files can be installed, or None if one can."""
        settings = self._sources.settings
        kinds = [kind for kind in ("wheel", "sdist") if not settings.forbids(package, kind)]
        # A release that is wholly yanked is still judged: `selection` is what leaves it out.
        files = [file for file in files if not file.listed.is_yanked] or files
        files = [file for file in files if file.listed.package_type in kinds]
        if not files:
            return "no file of a kind that uv may use"
        exclusions = [self._exclusion(package, file) for file in files]
        if all(exclusions):
            return exclusions[0]
        kept = [file.listed for file, reason in zip(files, exclusions, strict=True) if not reason]
        suitable = [file for file in kept if _oldest_python(file.requires_python) <= self._python]
        if not suitable:
            oldest = min(_oldest_python(file.requires_python) for file in kept)
            return f"needs Python {oldest} or later"
        if not any(map(self._fits_platform, suitable)):
            return f"no wheel for Python {self._python.major}.{self._python.minor} on this platform"
        return None

    def ask_uv(
        self, package: str, newest: Version, file: ReleaseFile
    ) -> tuple[Version, str] | None:
        """If uv refuses a package's newest release, return the one that it takes instead, and why.

        This finds what the index does not show: the user's constraints, and a Requires-Python that
        is only inside the wheel. uv reads the latter only when it follows dependencies.
        """
        # The index may state the Python, and then uv need not follow any dependency.
        for follows in [False] if file.listed.requires_python else [True, False]:
            try:
                self._pick(package, f"=={newest}", follows_dependencies=follows)
            except NoSolutionError as refusal:
                if refusal.needs_another_python:
                    reason = "needs a later Python"
                elif follows:  # a conflict among dependencies is a finding for the sweep
                    continue
                else:
                    reason = "ruled out by uv's settings"
                with suppress(CompatError):
                    return self._pick(package, f"<{newest}", follows_dependencies=follows), reason
            except CompatError:  # the sweep will meet that failure too, and report it
                pass
            break
        return None

    def _pick(self, package: str, wanted: str, *, follows_dependencies: bool) -> Version:
        """Return the version that uv picks from a range. Nothing is built."""
        options = [
            "--only-binary=:all:",
            "--resolution=highest",
            f"--python-version={self._python}",
        ]
        request = CompileRequest(
            [package + wanted],
            left_out={"torch"} - {package},  # which keeps uv away from its huge wheels
            options=options if follows_dependencies else [*options, "--no-deps"],
        )
        return Version(public(self._sources.uv.compile(request)[package]))

    def _exclusion(self, package: str, file: ReleaseFile) -> str | None:
        """Return why `exclude-newer`, uv's limit on upload dates, hides a file, if it does."""
        key = package, file.location
        if key not in self._cutoffs:
            settings = self._sources.settings
            index = settings.of_index(file.location)
            applies = file.is_on_index and not index.is_flat
            self._cutoffs[key] = settings.cutoff(package, index) if applies else None
        cutoff, uploaded = self._cutoffs[key], file.listed.upload_time
        if cutoff is None:
            return None
        if uploaded is None:
            return "no upload date, which uv's exclude-newer needs"
        is_excluded = uploaded.timestamp() >= cutoff.timestamp()
        return "too new for uv's exclude-newer" if is_excluded else None

    def _fits_platform(self, file: DistributionPackage) -> bool:
        if file.package_type != "wheel":
            return True
        try:
            return not self._tags.isdisjoint(parse_wheel_filename(file.filename)[3])
        except InvalidWheelFilename:
            return False

    @cached_property
    def _tags(self) -> frozenset[tags.Tag]:
        version = self._python.release[:2]
        name = "cp{}{}".format(*version)
        platforms = list(tags.platform_tags())
        compiled = tags.cpython_tags(version, [name, f"{name}m"], platforms)
        return frozenset([*compiled, *tags.compatible_tags(version, name, platforms)])

    @cached_property
    def _python(self) -> Version:
        """Return the Python's version. "3.11" stands for a late patch, as uv would download."""
        request = self._request or python_version()
        if self._request and not _PLAIN_VERSION.fullmatch(request):
            request = self._sources.uv.python_version(request) or request
        # A Python that cannot be found is reported when the environment is built.
        match = _PLAIN_VERSION.search(request)
        if match is None:
            return Version(".".join(map(str, sys.version_info[:3])))
        return Version(match[0] if match[1] else f"{match[0]}.{_ANY_LATE_PATCH}")


@cache
def _oldest_python(requires_python: str | None) -> Version:
    """Return the lower bound of a Requires-Python. uv ignores every other bound."""
    try:
        bounds = SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        bounds = SpecifierSet()
    floors = [
        Version(bound.version.removesuffix(".*"))
        for bound in bounds
        if bound.operator in (">=", ">", "~=", "==")
    ]
    return max(floors, default=Version("0"))
