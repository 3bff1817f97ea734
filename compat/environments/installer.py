"""Calls uv, and tells a conflict between pins from a failure of the network or this machine."""

import re
import subprocess
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from compat.environments import cache
from compat.errors import CompatError, UnavailableError
from compat.files import cache_root
from compat.machine.interpreter import python_in
from compat.releases.sources import Sources
from compat.results.privacy import without_secrets

# An index that is down, partial or forbidden also makes uv say "No solution found".
_NOT_ON_THE_INDEX = re.compile(
    r"not found in the|there is no version of|there are no versions of|network was disabled"
    r"|could not be queried|needs to be downloaded|forbidden|unauthorized|invalid package format",
    re.IGNORECASE,
)
_LOCKED = re.compile(r"^([\w.-]+)(?:\[\S*\])?(?:==([^\s;]+)| (@ \S+))", re.MULTILINE)


class UnresolvableError(CompatError):
    """The pins cannot be installed together."""


class Installer:
    def __init__(self, sources: Sources, log: Callable[[str], None]) -> None:
        self._sources = sources
        self._log = log

    def create(self, folder: Path, python: str) -> Path:
        self._uv("venv", "--no-project", "--python", python, str(folder))
        return python_in(folder)

    def resolve(
        self,
        requirements: Iterable[str],
        python: Path,
        lock: Path,
        extra_links: Path | None,
        overrides: Sequence[str] = (),
    ) -> dict[str, str]:
        """Write the lock, and return each package's version or, if it has none, `@ address`.

        Versions already in `lock` are preferred.
        """
        overrides_file = lock.with_name("overrides.txt")
        overrides_file.write_text("\n".join(overrides), encoding="utf-8")
        # The option replaces uv's variable, so the user's own links are given again.
        links = [str(extra_links), *self._sources.locations.find_links] if extra_links else []
        self._uv(
            *("pip", "compile", "-", "--python", str(python), "--output-file", str(lock)),
            *("--no-header", "--no-annotate", "--quiet", *self._sources.options),
            *(f"--find-links={link}" for link in links),
            *(["--overrides", overrides_file.as_uri()] if overrides else []),
            stdin="\n".join(requirements),
        )
        locked = _LOCKED.findall(lock.read_text(encoding="utf-8"))
        return {canonicalize_name(name): version or address for name, version, address in locked}

    def reinstall(self, packages: dict[str, str], python: Path) -> None:
        """Build and install these, given as `@ address`, even if they seem unchanged."""
        self._uv(
            *("pip", "install", "--python", str(python), "--no-deps", "--reinstall", "-r", "-"),
            *self._sources.options,
            stdin="\n".join(map(" ".join, packages.items())),
        )

    def install_beside(self, arguments: list[str], python: Path, folder: Path) -> None:
        target = ("--python", str(python), "--target", str(folder), "--no-deps")
        self._uv("pip", "install", *target, *self._sources.options, *arguments)

    def install(self, packages: dict[str, str], python: Path, afresh: Sequence[str] = ()) -> None:
        """Make the environment hold exactly these, as hard links into the wheel cache.

        Those named `afresh` are first dropped from that cache.
        """
        if afresh:
            self._uv("cache", "clean", *afresh)
        self._uv(
            *("pip", "sync", "-", "--python", str(python), "--link-mode", "hardlink"),
            *("--allow-empty-requirements", *self._sources.options),
            *(f"--reinstall-package={name}" for name in afresh),
            stdin="\n".join(f"{name}=={version}" for name, version in packages.items()),
        )

    @cached_property
    def _variables(self) -> dict[str, str]:
        variables = dict(self._sources.variables)
        for name in ("UV_NO_CACHE", "UV_VENV_SEED"):  # a copy of torch each; packages not locked
            variables.pop(name, None)
        answer = subprocess.run(
            [find_uv_bin(), "cache", "dir"], env=variables, capture_output=True, encoding="utf-8"
        )
        if _device(Path(answer.stdout.strip())) != _device(cache_root()):
            variables["UV_CACHE_DIR"] = str(cache.wheel_store())
        return variables

    def _uv(self, *arguments: str, stdin: str = "") -> None:
        self._log(without_secrets(f"uv {' '.join(arguments)}"))
        answer = subprocess.run(
            [find_uv_bin(), *arguments],
            input=stdin,
            env=self._variables,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        output = without_secrets(answer.stderr.strip())
        if output:
            self._log(output)
        if answer.returncode:
            raise failure(output)


def failure(output: str) -> CompatError:
    """The error that a failed uv command amounts to."""
    text = " ".join(output[max(output.find("error:"), 0) :].split())
    text = text.removeprefix("error: ").replace(" cause: ", ": ")
    if "No solution found" in text and not _NOT_ON_THE_INDEX.search(text):
        return UnresolvableError(text.partition("dependencies: ")[2][:600] or text[:600])
    if "Failed to build" in text:
        hint = "see the log; if it has no wheel for this Python, change [install] python"
        return UnavailableError(f"{text.partition(': ')[0]}: {hint}")
    return UnavailableError(text[:600])


def _device(path: Path) -> int:
    path = path.absolute()
    return next(each for each in (path, *path.parents) if each.exists()).stat().st_dev
