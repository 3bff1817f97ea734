"""A Python environment, read without importing anything that is installed in it."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.utils import canonicalize_name

from compat.errors import InputError

# Runs in Python 3.8 and up. The current folder leaves the path before anything is imported.
_DESCRIBE = """
import sys
sys.path[:] = filter(None, sys.path)
import json, sysconfig
print("\\n" + json.dumps({
    "version": "%d.%d.%d" % sys.version_info[:3],
    "platform": sysconfig.get_platform(),
    "prefix": sys.prefix,
    "base_prefix": sys.base_prefix,
    "site_packages": sysconfig.get_path("purelib"),
    "paths": sys.path,
}))
"""
_OLDEST = (3, 8)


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

    def distributions(self) -> dict[str, metadata.Distribution]:
        """By canonical name. Of two with one name, the one that Python finds first."""
        found: dict[str, metadata.Distribution] = {}
        for distribution in metadata.distributions(path=self.paths):
            for name in distribution.metadata.get_all("Name") or ():
                found.setdefault(canonicalize_name(name), distribution)
        return found

    def versions(self) -> dict[str, str]:
        return {name: found.version for name, found in sorted(self.distributions().items())}


def python_in(prefix: Path) -> Path:
    """The interpreter of a virtualenv or conda environment."""
    candidates = [prefix / "bin/python", prefix / "Scripts/python.exe", prefix / "python.exe"]
    return next((path for path in candidates if path.exists()), candidates[0])


def inspect(python: str | Path, *, isolated: bool = False) -> Interpreter:
    """`python` is an interpreter, a command on the PATH, or an environment's folder.

    An `isolated` one ignores `PYTHONPATH` and the user's own site folder.
    """
    path = Path(python).expanduser()
    found = shutil.which(python_in(path) if path.is_dir() else path)
    if not found:
        raise InputError(f"{python}: no such Python interpreter or environment")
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


def users_python() -> Path:
    """The environment that the user means, which under pipx is not the one that runs compat."""
    if prefix := os.environ.get("VIRTUAL_ENV"):
        return python_in(Path(prefix))
    if find_spec("torch") or find_spec("transformers"):
        return Path(sys.executable)
    if prefix := os.environ.get("CONDA_PREFIX"):
        return python_in(Path(prefix))
    return Path(shutil.which("python3") or shutil.which("python") or sys.executable)
