"""Runs uv to resolve and install packages, and says whose fault it is when that fails.

A conflict between *pins*, the exact versions asked for, is a finding about those releases, and
raises `UnresolvableError`. Any other failure, such as of the network or of this machine, says
nothing about them, and raises `UnavailableError`.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from compat.environments import cache
from compat.errors import CompatError, UnavailableError
from compat.files import cache_root
from compat.index.sources import Sources
from compat.machine.interpreter import python_in
from compat.results.privacy import for_log

# An index that is down, partial or forbidden also makes uv say "No solution found".
_NOT_ON_THE_INDEX = re.compile(
    r"not found in the|there is no version of|there are no versions of|network was disabled"
    r"|could not be queried|needs to be downloaded|forbidden|unauthorized|invalid package format",
    re.IGNORECASE,
)
# A line of uv's lock: a name, perhaps with extras, and then `==version` or `@ address`.
_LOCK_LINE = re.compile(r"^([\w.-]+)(?:\[\S*\])?(?:==([^\s;]+)| (@ \S+))", re.MULTILINE)
_LONGEST_MESSAGE = 600


class UnresolvableError(CompatError):
    """The pins cannot be installed together."""


class Installer:
    """Runs uv against one set of package sources, and logs each command and its output."""

    def __init__(
        self,
        sources: Sources,
        log: Callable[[str], None],
        build_variables: dict[str, str] | None = None,
    ) -> None:
        self._sources = sources
        self._log = log
        self._build_variables = build_variables or {}  # for the setup.py of whatever uv builds

    def create(self, folder: Path, python: str) -> Path:
        """Create an empty environment for a Python version or path, and return its interpreter."""
        self._uv(["venv", "--no-project", "--python", python, str(folder)])
        return python_in(folder)

    def resolve(
        self,
        requirements: Iterable[str],
        python: Path,
        lock: Path,
        extra_links: Path | None,
        overrides: Sequence[str] = (),
    ) -> dict[str, str]:
        """Write the file `lock`, and return each package's version or else its `@ address`.

        Versions already in that file are preferred. `extra_links` is a further folder of wheels.
        An override replaces whatever any package requires of the package that it names.
        """
        command = ["pip", "compile", "-", "--python", str(python), "--output-file", str(lock)]
        command += ["--no-header", "--no-annotate", "--quiet", *self._sources.options]
        if extra_links:
            # The option replaces uv's variable, so the user's own links are given again.
            links = [str(extra_links), *self._sources.locations.find_links]
            command += [f"--find-links={link}" for link in links]
        if overrides:
            overrides_file = lock.with_name("overrides.txt")
            overrides_file.write_text("\n".join(overrides), encoding="utf-8")
            command += ["--overrides", overrides_file.as_uri()]  # uv splits a path at spaces
        self._uv(command, requirements)
        locked = _LOCK_LINE.findall(lock.read_text(encoding="utf-8"))
        return {canonicalize_name(name): version or address for name, version, address in locked}

    def install(self, packages: dict[str, str], python: Path, local: Iterable[str] = ()) -> None:
        """Make the environment hold exactly these versions, as hard links into uv's cache.

        uv takes a release from its cache without a look at the wheel. For the packages named in
        `local` it does look, and unpacks the wheel again only if that has changed.
        """
        command = ["pip", "sync", "-", "--python", str(python), "--link-mode", "hardlink"]
        command += ["--allow-empty-requirements", *self._sources.options]
        command += [f"--reinstall-package={name}" for name in local]
        self._uv(command, [f"{name}=={version}" for name, version in packages.items()])

    def forget(self, names: Sequence[str]) -> None:
        """Drop these packages from uv's cache, so that the next install downloads them again."""
        if names:  # with no name, uv would empty its whole cache
            self._uv(["cache", "clean", *names])

    def reinstall(self, packages: dict[str, str], python: Path) -> None:
        """Build and install packages from their `@ address`, even if they seem unchanged."""
        command = ["pip", "install", "--python", str(python), "--no-deps", "--reinstall", "-r", "-"]
        command += ["--link-mode", "copy", *self._sources.options]  # a test may write to them
        requirements = [f"{name} {address}" for name, address in packages.items()]
        with tempfile.TemporaryDirectory(prefix="compat-") as scratch:
            # setuptools packs all that is in build/, even a module that has since been deleted.
            settings = Path(scratch, "setuptools.cfg")
            settings.write_text(f"[build]\nbuild_base = {scratch}/build\n", encoding="utf-8")
            self._uv(command, requirements, DIST_EXTRA_CONFIG=str(settings))

    def install_beside(self, arguments: list[str], python: Path, folder: Path) -> None:
        """Install for this Python, but into `folder`, and without dependencies."""
        command = ["pip", "install", "--python", str(python), "--target", str(folder), "--no-deps"]
        self._uv([*command, "--link-mode", "hardlink", *self._sources.options, *arguments])

    @cached_property
    def _variables(self) -> dict[str, str]:
        """Return uv's environment variables, set so that environments can share their files."""
        variables = self._sources.variables | self._build_variables
        variables.pop("UV_NO_CACHE", None)  # it would give every environment its own torch
        variables.pop("UV_VENV_SEED", None)  # it would add packages that are not in the lock
        answer = subprocess.run(
            [find_uv_bin(), "cache", "dir"], env=variables, capture_output=True, encoding="utf-8"
        )
        # A hard link cannot cross from one file system to another.
        if _file_system_of(Path(answer.stdout.strip())) != _file_system_of(cache_root()):
            variables["UV_CACHE_DIR"] = str(cache.wheel_store())
        return variables

    def _uv(
        self, command: Sequence[str], requirements: Iterable[str] = (), **variables: str
    ) -> None:
        """Run one uv command with `requirements` on its standard input, and raise if it fails."""
        self._log(for_log(f"uv {' '.join(command)}"))
        answer = subprocess.run(
            [find_uv_bin(), *command],
            input="\n".join(requirements),
            env=variables | self._variables,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        output = for_log(answer.stderr.strip())
        if output:
            self._log(output)
        if answer.returncode:
            raise failure(output)


def failure(output: str) -> CompatError:
    """Return the error that a failed uv command's output amounts to."""
    start = max(output.find("error:"), 0)  # progress lines come before the error
    text = " ".join(output[start:].split()).removeprefix("error: ").replace(" cause: ", ": ")
    if "No solution found" in text and not _NOT_ON_THE_INDEX.search(text):
        conflict = text.partition("dependencies: ")[2] or text
        return UnresolvableError(conflict[:_LONGEST_MESSAGE])
    if "Failed to build" in text:
        hint = "see the log; if it has no wheel for this Python, change [install] python"
        return UnavailableError(f"{text.partition(': ')[0]}: {hint}")
    return UnavailableError(text[:_LONGEST_MESSAGE])


def _file_system_of(path: Path) -> int:
    """Return the number of the device that a path is on, or will be on once it is created."""
    path = path.absolute()
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    return nearest.stat().st_dev
