"""Checks work under torch.compile, and flex_attention passes only when it was compiled."""

import pytest

from tests.support.real_stack import run_inside

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def report(real_python):
    return run_inside(real_python, "compiled.py")


def test_watching_generate_does_not_use_up_the_recompile_limit(report):
    assert report["decoding"] == ["pass", "pass"]
    assert 2 <= report["graphs"] <= 4


@pytest.mark.parametrize(
    ("fault", "status", "detail"),
    [
        ("uncompiled", "not-run", "fell back to uncompiled code"),
        ("never called", "mismatch", "never called"),
        ("head dim", "unsupported", "must be at least 16 but got E=8"),
    ],
)
def test_flex_attention_without_its_kernel_is_no_pass(report, fault, status, detail):
    assert report[fault][0] == status
    assert detail in report[fault][1]
