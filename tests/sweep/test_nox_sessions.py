"""A noxfile's sessions are selected as nox's users expect, and give what `compat run` gives."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.toy_stack import HOST, project, publish

pytestmark = pytest.mark.slow


@pytest.fixture
def nox(index):
    publish(index, "my-lib", {"1.0.1": "old = 1", "1.0.2": "old = 1", "2.0": ""})
    project(index, 'my-lib = ["1.0.1", "1.0.2", "2.0"]', "def test_a(): from my_lib import old")
    Path("noxfile.py").write_text("import compat\ncompat.add_sessions()")

    def run(*arguments):
        command = [sys.executable, "-m", "nox", *arguments]
        return subprocess.run(command, env={**os.environ, **HOST}, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("selection", "versions"),
    [
        (["-t", "sweep"], ["1.0.1", "1.0.2", "2.0"]),
        (["-t", "my-lib-1.0"], ["1.0.1", "1.0.2"]),
        (["-t", "my-lib-1.0.2"], ["1.0.2"]),
        (["-k", "my_lib_1_0 and not my_lib_1_0_1"], ["1.0.2"]),
    ],
)
def test_sessions_are_selected_by_package_and_version(nox, selection, versions):
    listed = json.loads(nox("-l", "--json", *selection).stdout)
    assert [entry["session"].rpartition("-")[2] for entry in listed] == versions


def test_a_session_gives_the_cells_and_diagnoses_of_compat_run(nox, compat):
    assert nox("-t", "my-lib-2.0").returncode == 1
    compat("run", "--with", "my-lib==2.0", "--out", "run", **HOST)
    [from_nox] = Path("compat-results").glob("*/results.json")
    cells = json.loads(from_nox.read_text())["cells"]
    assert [cell["status"] for cell in cells] == ["error"]
    assert cells == json.loads(Path("run/results.json").read_text())["cells"]
