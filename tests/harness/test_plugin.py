import os
import subprocess
from pathlib import Path

import pytest

from tests.support.real_stack import ROOT


def test_the_plugin_is_inert_unless_asked_for(pytester):
    pytester.makepyfile(torch="raise SystemExit('imported')", compat="OURS = True")
    pytester.makepyfile(
        """
        import sys
        import compat

        def test_it(pytestconfig):
            assert compat.OURS
            assert pytestconfig.getoption("compat") is False
            assert not {"torch", "transformers", "compat_harness.plugin.items"} & set(sys.modules)
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.fixture
def pytest_compat(real_python):
    def run(*arguments):
        variables = {**os.environ, "PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"}
        command = [real_python, "-m", "pytest", "-p", "compat_harness.plugin", "--compat", "-rA"]
        return subprocess.run([*command, *arguments], capture_output=True, text=True, env=variables)

    return run


GOLDEN = ("--compat-family=falcon-alibi", "--compat-family=bloom", "--compat-check=golden")


@pytest.mark.real
def test_checks_run_beside_the_projects_own_tests(pytest_compat):
    Path("test_own.py").write_text("def test_own(): assert 1 + 1 == 2")
    result = pytest_compat(*GOLDEN)
    assert result.returncode == 0
    assert "3 passed, 1 skipped, 1 xfailed" in result.stdout
    assert "XFAIL compat::golden[falcon-alibi-eager-float32]" in result.stdout
    assert "compat: measured on" in result.stdout


@pytest.mark.real
def test_a_known_defect_can_be_made_to_fail(pytest_compat):
    result = pytest_compat(*GOLDEN, "--runxfail")
    assert result.returncode == 1
    assert "mismatch: logits against the goldens: off by" in result.stdout


@pytest.mark.real
@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_nothing_but_skips_is_no_success(pytest_compat, workers):
    result = pytest_compat("--compat-family=bloom", "--compat-attention=sdpa", workers)
    assert (result.returncode, "could not tell" in result.stdout) == (3, True)


@pytest.mark.real
def test_an_unknown_family_is_a_usage_error(pytest_compat):
    result = pytest_compat("--compat-family=lama")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "'lama' is neither" in result.stderr
