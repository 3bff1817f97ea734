"""The entry "installed" works where links cannot be made, as for most users of Windows."""

import errno
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from compat.environments import building
from compat.environments.spec import EnvironmentSpec
from compat.machine import interpreter


def refuse(*arguments, **options):
    raise OSError(errno.EPERM, "A required privilege is not held by the client")


@pytest.mark.parametrize("refused", [["symlink"], ["symlink", "link"]], ids=" and ".join)
def test_a_package_is_borrowed_without_links_and_follows_the_host(index, monkeypatch, refused):
    files = {"lib/__init__.py": "build = 'first'", "single.py": "", "space/one.py": ""}
    files["lib/core.pyd"] = ""  # a package with no compiled code may simply be copied
    wheels = [
        index.add("lib", "1.0", requires=["part"], files=files),
        index.add("part", "1.0", files={"space/two.py": ""}),
    ]
    venv.create("host")
    install = ["pip", "install", "--python", "host", "--link-mode", "copy", "--no-index", *wheels]
    subprocess.run([sys.executable, "-m", "uv", *install], check=True)
    host = interpreter.inspect("host")
    for name in refused:
        monkeypatch.setattr(os, name, refuse)

    def build_in_use():
        """Return the build that the environment imports, and whether the cache had it."""
        log = []
        spec = EnvironmentSpec({"lib": "1.0"}, borrowed=("lib",), python=str(host.executable))
        script = "import lib, single, space.one, space.two; print(lib.build)"
        with building.provide(spec, log.append) as environment:
            printed = subprocess.check_output([environment.executable, "-Bc", script], text=True)
        return printed.strip(), any(line.startswith("reusing") for line in log)

    assert build_in_use() == ("first", False)
    assert build_in_use() == ("first", True)
    source = Path(host.site_packages, "lib/__init__.py")
    source.unlink()  # as a reinstall does, which leaves a hard link with the old content
    source.write_text("build = 'second'")
    assert build_in_use() == ("second", False)
