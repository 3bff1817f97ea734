"""A model type that crashes, hangs or eats memory costs only the cell in which it does so."""

import pytest

from tests.support.real_stack import run_inside

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def outcomes(real_python):
    return run_inside(real_python, "forks.py")


@pytest.mark.parametrize(
    ("family", "status", "words"),
    [
        ("crashes", "error", "crashed with SIGSEGV"),
        ("hangs", "error", "hung"),
        ("eats", "not-run", "ran out of room"),
    ],
)
def test_a_fault_costs_one_cell(outcomes, family, status, words):
    assert outcomes[f"{family} first"][0] == status
    assert words in outcomes[f"{family} first"][1]
    assert outcomes[f"{family} second"][0] == "pass"


def test_no_type_sees_what_another_left_behind(outcomes):
    assert outcomes["taints second"] == ["pass", "torch.float64"]
    assert outcomes["sound first"] == ["pass", "torch.float32"]
