"""Covers what differs between Linux, macOS and Windows. Each test runs on all three."""

import json
import sys
from pathlib import Path

import psutil
import pytest

from compat.machine import interpreter
from compat_harness.workers import endings
from tests.support.toy_stack import HOST, project, publish

WINDOWS_CODE_PAGE = {"PYTHONIOENCODING": "cp1252"}
TROUBLED_TESTS = """
import ctypes, pathlib, subprocess, sys, time
def test_crashes(): ctypes.c_int.from_address(8).value
def test_hangs(): time.sleep(99)
def test_fails(): assert False, "\\u6a21\\u578b"
def test_leaves_an_orphan():
    sleeper = [sys._base_executable, "-c", "import time; time.sleep(99)"]
    start = f"import subprocess; print(subprocess.Popen({sleeper}, stdout=subprocess.DEVNULL).pid)"
    pathlib.Path("orphan").write_bytes(subprocess.check_output([sys.executable, "-c", start]))
"""


def cells():
    found = json.loads(Path("compat-results/results.json").read_bytes())["cells"]
    return {cell["check"].removeprefix("t/test_it.py::"): cell for cell in found}


def test_a_crash_and_a_hang_each_cost_one_cell_and_nothing_runs_on(compat, index):
    publish(index, "lib", {"1.0": ""})
    project(index, 'lib = "1.0"', TROUBLED_TESTS)
    with Path("compat.toml").open("a") as matrix:
        matrix.write("timeout = 15")
    result = compat("run", **HOST, **WINDOWS_CODE_PAGE)

    assert result.returncode == 1, result.stdout
    assert {check: (cell["status"], cell["exception"]) for check, cell in cells().items()} == {
        "test_crashes": ("error", "SIGSEGV"),
        "test_hangs": ("error", "timeout"),
        "test_fails": ("mismatch", None),
        "test_leaves_an_orphan": ("pass", None),
    }
    assert "模型" in cells()["test_fails"]["detail"]
    orphan = int(Path("orphan").read_text())
    assert not psutil.pid_exists(orphan) or psutil.Process(orphan).status() == psutil.STATUS_ZOMBIE


def test_a_worker_can_log_any_text(compat, index):
    """On Windows the pipe to the log would have a code page, in which this text has no place."""
    publish(index, "lib", {"1.0": "print('\\u6a21\\u578b')"})
    project(index, 'lib = "1.0"', "import lib\ndef test_a(): pass")
    with Path("compat.toml").open("a") as matrix:
        matrix.write("pytest_args = ['-s']")
    assert compat("run", **HOST).returncode == 0
    assert "模型" in next(Path("compat-results/logs").iterdir()).read_text(encoding="utf-8")


def test_a_bisected_command_runs_in_the_releases_environment(compat, index):
    publish(index, "lib", {"1.0": "f = 1", "1.1": "", "1.2": ""})
    Path("compat.toml").write_text("[packages]\nlib = '1.0'")  # the default one names a Python
    ends = ("--good", "1.0", "--bad", "1.2")
    result = compat("bisect", "lib", *ends, "--", "python", "-c", "from lib import f")
    assert result.returncode == 0, result.stderr
    assert "1.1" in result.stdout


@pytest.mark.parametrize(
    ("code", "status", "detail"),
    [
        (0xC0000005, "error", "crashed with SIGSEGV while importing"),
        (0xC0000409, "error", "crashed with SIGABRT while importing"),
        (0xC0000135, "not-run", "exit code 0xC0000135"),  # this machine lacks a DLL
    ],
)
def test_a_windows_status_code_reads_as_a_crash(code, status, detail):
    outcome = endings.before_first_cell(code, 60)
    assert outcome.status == status
    assert detail in outcome.detail


def test_ctrl_c_on_windows_is_no_red_cell():
    assert endings.during_cell(0xC000013A, 60, has_real_weights=False).status == "not-run"


def test_an_editable_install_is_found_from_its_file_address(tmp_path, monkeypatch):
    package = tmp_path / "my checkout/lib"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    info = tmp_path / "site/lib-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: lib\nVersion: 1.0\n")
    (info / "direct_url.json").write_text(json.dumps({"url": package.parent.as_uri()}))
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    assert interpreter.inspect(sys.prefix).package_folder("lib") == package
