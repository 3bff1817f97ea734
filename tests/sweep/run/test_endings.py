"""However a project's tests or their process end, no failure is lost and nothing runs on."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.toy_stack import HOST, project, publish

END = "the end of the process"
PASSES = "def test_a(): pass\n"


@pytest.fixture
def sweep(compat, index):
    """Sweeps one file of tests, and gives the exit code and each cell's status."""

    def run(tests, *arguments, settings="", files=(), **variables):
        write_project(index, tests, settings, files)
        code = compat("run", *arguments, **HOST, **variables).returncode
        return code, {check: cell["status"] for check, cell in cells().items()}

    return run


def write_project(index, tests, settings="", files=()):
    publish(index, "lib", {"1.0": ""})
    project(index, 'lib = "1.0"', tests)
    with Path("compat.toml").open("a") as matrix:
        matrix.write(settings)
    for name, text in dict(files).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def cells():
    found = json.loads(Path("compat-results/results.json").read_text())["cells"]
    return {cell["check"].removeprefix("t/test_it.py::"): cell for cell in found}


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("source", "exception"),
    [
        ("import atexit, ctypes; atexit.register(ctypes.string_at, 0)", "SIGSEGV"),
        ("import atexit, os; atexit.register(os._exit, 4)", "exit code 4"),
        (
            "import threading, time; threading.Thread(target=time.sleep, args=[99]).start()",
            "timeout",
        ),
        ("def pytest_sessionfinish(session): session.exitstatus = 1", "exit code 1"),
        ("def pytest_unconfigure(): raise RuntimeError('leak')", "exit code 1"),
    ],
)
def test_a_bad_end_after_the_last_test_is_a_red_cell(sweep, source, exception):
    ended = sweep(PASSES, settings="timeout = 4", files={"t/conftest.py": source})
    assert ended == (1, {"test_a": "pass", END: "error"})
    assert cells()[END]["exception"] == exception


def test_a_failed_test_explains_pytests_exit_code(sweep):
    tests = "def test_a(): assert False\ndef test_b(): pass"
    ended = sweep(tests, settings="pytest_args = ['-x']")
    assert ended == (1, {"test_a": "mismatch", "test_b": "pass"})


def test_a_sweep_cut_off_while_its_worker_hangs_at_exit_is_no_pass(compat, index):
    hang = "import atexit, pathlib, time\n@atexit.register\ndef hang():\n"
    hang += "    pathlib.Path('ending').touch(exist_ok=False)  # so only the first run hangs\n"
    hang += "    time.sleep(99)\n"
    write_project(index, hang + PASSES)
    command = [sys.executable, "-m", "compat", "run"]
    with subprocess.Popen(command, env={**os.environ, **HOST}) as process:
        while not Path("ending").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, cells()[END]["status"]) == (3, "not-run")
    assert compat("run", "--resume", **HOST).returncode == 0
    assert list(cells()) == ["test_a"]


def test_a_forked_child_neither_reports_nor_runs_further_tests(sweep):
    tests = """
import os
def test_fork():
    child = os.fork()
    if child == 0:
        return
    os.waitpid(child, 0)
    assert False
def test_next():
    open("runs", "a").write("x")
"""
    assert sweep(tests) == (1, {"test_fork": "mismatch", "test_next": "pass"})
    assert Path("runs").read_text() == "x"


def test_detached_processes_end_before_the_next_worker_and_with_the_sweep(sweep):
    tests = """
import ctypes, os, subprocess
def detach(name, **options):
    # The shell ends at once, which leaves an orphan in a process group of its own.
    command = f"/bin/sleep 200 >/dev/null 2>&1 & echo $! > {name}"
    subprocess.run(command, shell=True, start_new_session=True, **options)
def test_crashes():
    detach("first", env={})
    ctypes.string_at(0)
def test_next():
    assert not os.path.exists(f"/proc/{open('first').read().strip()}")
    detach("second")
"""
    assert sweep(tests) == (1, {"test_crashes": "error", "test_next": "pass"})
    assert not is_running(int(Path("second").read_text()))


def test_a_file_that_skips_itself_is_an_unsupported_cell(sweep):
    skips = "import pytest\npytest.importorskip('gone')\ndef test_b(): assert False"
    ended = sweep(PASSES, files={"t/test_b.py": skips})
    assert ended == (0, {"test_a": "pass", "t/test_b.py": "unsupported"})
    assert "could not import 'gone'" in cells()["t/test_b.py"]["detail"]


def test_a_checkout_that_hides_a_pinned_package_is_no_result_for_the_pin(sweep):
    files = {"conftest.py": "", "lib/__init__.py": ""}  # pytest puts this folder on the path
    assert sweep(f"import lib\n{PASSES}", files=files) == (3, {"test_a": "not-run"})


def test_a_selection_left_in_the_environment_drops_no_test(sweep):
    ended = sweep(f"{PASSES}def test_b(): assert False", PYTEST_ADDOPTS="-k test_a")
    assert ended == (1, {"test_a": "pass", "test_b": "mismatch"})


def test_a_failed_subtest_or_first_run_of_an_id_stands(sweep):
    tests = """
import os, unittest
class TestIt(unittest.TestCase):
    def test_sub(self):
        for number in (0, 1):
            with self.subTest(number): self.assertTrue(number)
def test_twice():
    seen = os.path.exists("seen")
    open("seen", "w").close()
    assert seen
"""
    ended = sweep(tests, settings="pytest_args = ['--keep-duplicates', 't']")
    assert ended == (1, {"TestIt::test_sub": "mismatch", "test_twice": "mismatch"})


def test_a_broken_conftest_shows_though_its_tests_are_not_asked_for(sweep):
    files = {"t/deep/conftest.py": "import gone", "t/deep/test_b.py": PASSES}
    ended = sweep(PASSES, "--test", "t/test_it.py::test_a", files=files)
    assert ended == (1, {"test_a": "pass", "t/deep": "error"})


def test_a_device_that_a_test_broke_costs_only_that_cell(sweep):
    tests = """
import torch
def sticky(*shape, **options): raise RuntimeError("CUDA error: device-side assert triggered")
def test_breaks():
    torch.ones = sticky
    torch.ones(1)
def test_next(): torch.ones(1)
"""
    assert sweep(tests) == (1, {"test_breaks": "error", "test_next": "pass"})
