"""Each check goes red for its own fault, and the other checks and the other path stay green."""

import pytest

from compat_harness.checks import DEFAULT_CHECKS
from tests.support.real_stack import run_inside

pytestmark = pytest.mark.real


def red(path, *checks, status="mismatch"):
    return {f"{path} {check}": status for check in checks}


def on_both(*checks, status="mismatch"):
    return {**red("eager", *checks, status=status), **red("sdpa", *checks, status=status)}


NUMBERS = ("golden", "parity", "backward")
EXPECTED = {
    "none": {},
    "loading leaks its dtype": {},
    "none in float16": {},
    "none in bfloat16": {},
    "sdpa gives NaN": red("sdpa", *DEFAULT_CHECKS),
    "sdpa falls back to eager": red("sdpa", *DEFAULT_CHECKS),
    "a weight is not loaded": on_both(*DEFAULT_CHECKS),
    "both paths are wrong alike": on_both(*NUMBERS),
    "sdpa has the wrong scale": red("sdpa", *NUMBERS),
    "sdpa has the wrong scale in float16": red("sdpa", *NUMBERS),
    "sdpa has the wrong scale in bfloat16": red("sdpa", *NUMBERS),
    "eager has the wrong scale": red("eager", *NUMBERS),
    "eager raises": red("eager", *DEFAULT_CHECKS, status="error"),
    "sdpa is wrong with a mask": red("sdpa", "parity", "padding"),
    "the cache is damaged": on_both("generate"),
    "sdpa ignores the mask": red("sdpa", "padding", "packing"),
    "packed sequences leak": on_both("packing"),
    "sdpa loses a gradient": red("sdpa", "backward"),
    "offloaded weights are damaged": on_both("offload"),
    "the optimizer does nothing": on_both("trainer"),
    "the disk is full": on_both("trainer", status="not-run"),
    "the harness calls what is gone": on_both("trainer", status="not-run"),
}


@pytest.fixture(scope="module")
def report(real_python):
    return run_inside(real_python, "faults.py")


@pytest.mark.parametrize("fault", EXPECTED)
def test_exactly_the_right_cells_notice(report, fault):
    assert report[fault] == EXPECTED[fault]
