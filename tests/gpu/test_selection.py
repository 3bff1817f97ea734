"""The tests that need a GPU are selected on exactly the machines that have one."""

import subprocess
import sys

import pytest

from tests.support.real_stack import ROOT

pytestmark = pytest.mark.slow

T4 = "Tesla T4|7|5|15360|-1"


@pytest.mark.parametrize(
    ("cards", "variables", "exit_code"),
    [
        (T4, {}, pytest.ExitCode.OK),
        (T4, {"FAULT": "nvmlInit|18|-1"}, pytest.ExitCode.OK),
        ("", {}, pytest.ExitCode.NO_TESTS_COLLECTED),
    ],
)
def test_the_marker_is_deselected_without_a_gpu(machine, cards, variables, exit_code):
    machine(cards, **variables)
    command = [sys.executable, "-m", "pytest", "-n0", "-m", "gpu", "--collect-only", "tests/gpu"]
    assert subprocess.run(command, cwd=ROOT).returncode == exit_code
