"""Judges which releases can be installed, for one Python on this machine.

`Index.judged` asks, so that "latest" or a range of versions passes over the releases that cannot.

uv, the installer, cannot say that of a whole list, and asking it about each release would take too
long. So each is judged by what the index says of its files, and then uv is asked about the newest.
"""

import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from platform import python_version

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import DistributionPackage

from compat.index.sources import Sources, run_uv

_PLAIN_VERSION = re.compile(r"3\.\d+(\.\d+)?")
_ANY_LATE_PATCH = 99  # so that "3.11" meets a bound such as >=3.11.4
_NEEDS_ANOTHER_PYTHON = re.compile(r"(requires|depends on) Python")
# No platform meets this marker, so as an override it keeps uv away from torch's huge wheels.
_WITHOUT_TORCH = "torch; sys_platform == 'none'"


@dataclass(frozen=True)
class ReleaseFile:
    """One file of a release, and where it was listed."""

    listed: DistributionPackage
    location: str  # an index, or a folder or page of wheels (`--find-links`)
    is_on_index: bool = True  # `exclude-newer` does not apply to find-links

    @property
    def is_wheel(self) -> bool:
        """Say whether it is a wheel, and not an sdist."""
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
        is_python_stated = bool(file.listed.requires_python)
        options = ["--no-deps"] if is_python_stated else []
        _, error = self._resolve(package, f"=={newest}", options)
        if _NEEDS_ANOTHER_PYTHON.search(error):
            reason = "needs a later Python"
        else:
            # A conflict among dependencies is a finding for the sweep, and no reason to go back.
            if error and not is_python_stated:
                options = ["--no-deps"]
                _, error = self._resolve(package, f"=={newest}", options)
            if "No solution found" not in error:
                return None
            reason = "ruled out by uv's settings"
        instead, _ = self._resolve(package, f"<{newest}", options)
        return (instead, reason) if instead else None

    def _resolve(self, package: str, wanted: str, options: list[str]) -> tuple[Version | None, str]:
        """Return the version that uv picks from a range, or else its error. Nothing is built."""
        command = ["pip", "compile", "-", "--quiet", "--only-binary", ":all:", *options]
        command += ["--python", sys.executable, "--python-version", str(self._python)]
        with tempfile.TemporaryDirectory(prefix="compat-") as scratch:
            overrides, lock = Path(scratch, "overrides.txt"), Path(scratch, "lock.txt")
            overrides.write_text("" if package == "torch" else _WITHOUT_TORCH)
            command += ["--overrides", overrides.as_uri(), "--output-file", str(lock)]
            command += ["--resolution", "highest", *self._sources.options]
            answer = run_uv(command, self._sources.variables, package + wanted)
            if answer.returncode:
                return None, answer.stderr
            pin = re.search(rf"(?m)^{re.escape(package)}==([^\s;+]+)", lock.read_text("utf-8"))
        return Version(pin[1]) if pin else None, ""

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
        """Return the tags of the wheels that this Python can use on this machine."""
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
            command = ["python", "find", "--no-project", "--show-version", request]
            request = run_uv(command, self._sources.variables).stdout or request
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
