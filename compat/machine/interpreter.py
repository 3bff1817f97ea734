"""A Python environment, read without importing anything that is installed in it."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from compat.errors import InputError

# Runs in Python 3.8 and up. The current folder leaves the path before anything is imported.
_DESCRIBE = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.machinery, json, sysconfig
print("\\n" + json.dumps({
    "version": "%d.%d.%d" % sys.version_info[:3],
    "platform": sysconfig.get_platform(),
    "prefix": sys.prefix,
    "base_prefix": sys.base_prefix,
    "site_packages": sysconfig.get_path("purelib"),
    "paths": sys.path,
    "suffixes": importlib.machinery.EXTENSION_SUFFIXES,
}))
"""
_OLDEST = (3, 8)
_KEYS = ("Name", "Version")
_ORIGIN = "direct_url.json"


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    isolated: bool
    version: str
    platform: str
    prefix: str
    base_prefix: str
    site_packages: str
    paths: list[str]
    suffixes: list[str]

    @property
    def system(self) -> str:
        return {"win": "windows", "mac": "darwin"}.get(self.platform[:3], "linux")

    @property
    def is_the_shells(self) -> bool:
        """Whether a plain `pip` or `uv pip` would install here."""
        first = shutil.which("python3") or shutil.which("python")
        return first is not None and Path(first).parent == self.executable.parent

    @cached_property
    def installed(self) -> list[tuple[str, str, metadata.Distribution]]:
        """The canonical name and the version of each distribution, in Python's search order."""
        found = []
        for distribution in metadata.distributions(path=self.paths):
            head = head_of(distribution)
            name, version = (re.search(rf"^{key}: *(\S+)", head, re.MULTILINE) for key in _KEYS)
            if name and version:
                found.append((str(canonicalize_name(name[1])), version[1], distribution))
        return found

    def distributions(self) -> dict[str, metadata.Distribution]:
        """Of two with one name, the one that Python finds first."""
        return {name: distribution for name, _, distribution in reversed(self.installed)}

    def versions(self) -> dict[str, str]:
        return dict(
            sorted({name: version for name, version, _ in reversed(self.installed)}.items())
        )

    def package_folder(self, name: str) -> Path | None:
        """Where `import name` leads, for a regular or an editable install."""
        places = [Path(entry) for entry in self.paths]
        if distribution := self.distributions().get(name):
            origin = re.search(r'"url": *"file://([^"]*)"', distribution.read_text(_ORIGIN) or "")
            places += [Path(unquote(origin[1]), sub) for sub in ("", "src")] if origin else []
        folders = (place / name for place in places)
        return next((each for each in folders if os.access(each / "__init__.py", os.R_OK)), None)

    def compiled_module(self, name: str) -> Path | None:
        """`name` has slashes for dots."""
        files = (Path(entry, name + suffix) for entry in self.paths for suffix in self.suffixes)
        return next((path for path in files if os.access(path, os.R_OK)), None)


def head_of(distribution: metadata.Distribution) -> str:
    """Its metadata's header lines. Parsing each README as an email would take most of a run."""
    with suppress(OSError, ValueError):
        texts = map(distribution.read_text, ("METADATA", "PKG-INFO", ""))
        return next(filter(None, texts), "").partition("\n\n")[0]
    return ""


def python_in(prefix: Path) -> Path:
    """The interpreter of a virtualenv or conda environment."""
    candidates = [prefix / "bin/python", prefix / "Scripts/python.exe", prefix / "python.exe"]
    return next((path for path in candidates if path.exists()), candidates[0])


def inspect(python: str | Path, *, isolated: bool = False) -> Interpreter:
    """`python` is an interpreter, a command on the PATH, or an environment's folder.

    An `isolated` one ignores `PYTHONPATH` and the user's own site folder.
    """
    path = os.path.expanduser(python)
    found = shutil.which(python_in(Path(path)) if os.path.isdir(path) else path)
    if not found:
        raise InputError(f"{str(python)!r}: no such Python interpreter or environment")
    # Not resolved: following a virtualenv's link would lead out of the environment.
    executable = Path(found).absolute()
    try:
        answer = subprocess.run(
            [executable, *(["-I"] if isolated else []), "-c", _DESCRIBE],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=60,
        )
        facts = json.loads(answer.stdout.splitlines()[-1])
        interpreter = Interpreter(executable, isolated, **facts)
    except (OSError, ValueError, TypeError, IndexError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{python}: does not run as Python 3.8 or later") from error
    if tuple(map(int, interpreter.version.split("."))) < _OLDEST:
        raise InputError(f"{python}: is Python {interpreter.version}; 3.8 or later is needed")
    return interpreter


def current() -> Interpreter:
    """This process's own, with whatever it has added to its path."""
    return replace(inspect(sys.executable), paths=list(filter(None, sys.path)))


def users_python() -> Path:
    """The environment that the user means, which under pipx is not the one that runs compat."""
    if prefix := os.environ.get("VIRTUAL_ENV"):
        return python_in(Path(prefix))
    if find_spec("torch") or find_spec("transformers"):
        return Path(sys.executable)
    if prefix := os.environ.get("CONDA_PREFIX"):
        return python_in(Path(prefix))
    return Path(shutil.which("python3") or shutil.which("python") or sys.executable)
