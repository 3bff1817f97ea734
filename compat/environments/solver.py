"""Asks uv which versions some requirements lead to, for any Python and platform.

Nothing is built or installed: uv reads only the metadata of wheels. A package that has no wheel is
left out, and the answer says so. A *stand-in* is a wheel with nothing but metadata, which shows uv
a version that is installed and that the index may not have.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from compat.environments.installer import failure
from compat.errors import UnavailableError
from compat.index.sources import Sources
from compat.results.privacy import for_log
from compat_harness.versions import minor, release

_TIMEOUT_S = 60
_WITH_REQUIREMENTS = re.compile(r"([\w.-]+)[=<>]\S*\s+depends?\s+on")
_MOST_PACKAGES_WITHOUT_WHEELS = 12
_PINNED = re.compile(r"^([\w.-]+)==([^\s;]+)", re.MULTILINE)
_WITHOUT_WHEELS = re.compile(r"Wheels are required for `([\w.-]+)`")
# The glibc releases that uv has a platform name for.
_MANYLINUX_MINORS = (17, 28, *range(31, 41))
_USUAL_GLIBC = "2.35"
_USUAL_PYTHON = "3.11"  # every torch in compat's tables has wheels for it
_USUAL_MACOS = "14.0"  # uv's own default is too old for torch's recent wheels


@dataclass(frozen=True)
class Platform:
    """The machine to resolve for. Whatever is not known gets its most usual value."""

    python: str | None = None
    system: str = "linux"  # or "windows" or "darwin"
    machine: str | None = None
    glibc: str | None = None

    @property
    def options(self) -> list[str]:
        """The options that describe it to uv."""
        python = minor(self.python or _USUAL_PYTHON)
        return [f"--python-version={python}", f"--python-platform={self._triple}"]

    @property
    def _triple(self) -> str:
        if self.system == "windows":
            return "x86_64-pc-windows-msvc"
        if self.system == "darwin":
            return f"{'x86_64' if self.machine == 'x86_64' else 'aarch64'}-apple-darwin"
        glibc_minor = release(self.glibc or _USUAL_GLIBC)[1]
        known = [number for number in _MANYLINUX_MINORS if number <= glibc_minor]
        processor = "aarch64" if self.machine in ("aarch64", "arm64") else "x86_64"
        return f"{processor}-manylinux_2_{max(known, default=_MANYLINUX_MINORS[0])}"


@dataclass(frozen=True)
class SolveRequest:
    """What to resolve.

    Attributes:
        requirements: What must be in the result.
        stand_ins: Installed packages, each with its version and requirements. They keep their
            versions wherever those still fit.
        overrides: Requirements that replace whatever any package asks of the same name.
        left_out: Packages to ignore, whoever requires them.
        takes_oldest: Whether `requirements` get their oldest versions, and not their newest.
    """

    requirements: Sequence[str]
    stand_ins: Mapping[str, tuple[str, Sequence[str]]] = field(default_factory=dict)
    overrides: Sequence[str] = ()
    left_out: Collection[str] = ()
    takes_oldest: bool = False


@dataclass(frozen=True)
class Solution:
    """The version of every package that the requirements bring."""

    versions: dict[str, str]
    without_wheels: tuple[str, ...] = ()  # left out, since only a build could tell what they need


class Solver:
    """Resolves for one platform, against the user's own package sources."""

    def __init__(self, platform: Platform, sources: Sources | None = None) -> None:
        self._platform = platform
        self._sources = sources or Sources()

    def solve(self, question: SolveRequest) -> Solution:
        """Return the solution, or raise `UnresolvableError` or `UnavailableError`."""
        without_wheels: list[str] = []
        with tempfile.TemporaryDirectory(prefix="compat-") as scratch:
            for name, (version, requirements) in question.stand_ins.items():
                _write_stand_in(Path(scratch), name, version, requirements)
            while True:
                answer = self._compile(question, without_wheels, Path(scratch))
                if answer.returncode == 0:
                    pins = _PINNED.findall(answer.stdout)
                    versions = {str(canonicalize_name(name)): version for name, version in pins}
                    return Solution(versions, tuple(without_wheels))
                unbuilt = set(_WITHOUT_WHEELS.findall(answer.stderr)) - set(without_wheels)
                # A package whose requirements uv has read has wheels, if not for every release.
                unbuilt -= set(_WITH_REQUIREMENTS.findall(answer.stderr))
                if not unbuilt or len(without_wheels) >= _MOST_PACKAGES_WITHOUT_WHEELS:
                    raise failure(for_log(answer.stderr))
                without_wheels += sorted(unbuilt)

    def _compile(
        self, question: SolveRequest, without_wheels: Iterable[str], scratch: Path
    ) -> subprocess.CompletedProcess[str]:
        """Run uv once, with the files that it needs in `scratch`."""
        left_out = {*question.left_out, *without_wheels}
        overrides = [line for line in question.overrides if _name_in(line) not in left_out]
        # No platform meets this marker, so the override drops every requirement on the package.
        overrides += [f"{name}; sys_platform == 'none'" for name in sorted(left_out)]
        overrides_file, lock = scratch / "overrides.txt", scratch / "lock.txt"
        overrides_file.write_text("\n".join(overrides), encoding="utf-8")
        # uv keeps the versions that it finds in its output file, wherever they still fit.
        kept = [f"{name}=={version}\n" for name, (version, _) in question.stand_ins.items()]
        lock.write_text("".join(kept), encoding="utf-8")

        command = ["pip", "compile", "-", "--no-build", "--no-header", "--no-annotate"]
        command += ["--python", sys.executable, *self._platform.options, *self._sources.options]
        command += ["--output-file", str(lock), "--overrides", overrides_file.as_uri()]
        # The option replaces uv's variable, so the user's own links are given again.
        links = [scratch.as_uri(), *self._sources.locations.find_links]
        command += [f"--find-links={link}" for link in links]
        if question.takes_oldest:
            command.append("--resolution=lowest-direct")
        variables = {"MACOSX_DEPLOYMENT_TARGET": _USUAL_MACOS, **self._sources.variables}
        variables.pop("UV_TORCH_BACKEND", None)  # it names a build for this machine only
        try:
            return subprocess.run(
                [find_uv_bin(), *command],
                input="\n".join(question.requirements),
                env=variables,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise UnavailableError(f"the resolver gave no answer in {_TIMEOUT_S} s") from None


def _name_in(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement, maxsplit=1)[0]


def _write_stand_in(folder: Path, name: str, version: str, requirements: Iterable[str]) -> None:
    """Write a wheel that holds only a package's name, version and requirements."""
    stem = f"{name.replace('-', '_')}-{Version(version)}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {Version(version)}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requirements]
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
