import pytest

from tests.explain.logs import (
    OWN_FRAME,
    TRAINER_FRAME,
    assert_diagnosed,
    best_diagnosis,
    traceback,
)

CASES = {
    "versions alone": (
        "torch 2.2.2\nnumpy 2.0.0",
        "numpy",
        '"numpy<2"',
    ),
    "torchvision for another torch": (
        "torch 2.5.1\nRuntimeError: operator torchvision::nms does not exist",
        "torchvision",
        '"torchvision==0.20.*"',
    ),
    "torch is disabled": (
        "Disabling PyTorch because PyTorch >= 2.4 is required",
        "torch",
        '"torch>=2.4"',
    ),
    "torch was not imported": (
        traceback(TRAINER_FRAME, error="NameError: name 'nn' is not defined"),
        "torch",
        '"transformers<5"',
    ),
}
UNRELATED = {
    "unrelated exception": "torch 2.2.2\nnumpy 2.0.0\n"
    + traceback(OWN_FRAME, error="ZeroDivisionError: division by zero"),
    "forgotten import": traceback(OWN_FRAME, error="NameError: name 'nn' is not defined"),
}


@pytest.mark.parametrize("case", CASES)
def test_skewed_versions_get_their_culprit_and_fix(case):
    assert_diagnosed(*CASES[case])


@pytest.mark.parametrize("case", UNRELATED)
def test_skew_is_not_blamed_for_the_users_own_mistake(case):
    assert best_diagnosis(UNRELATED[case]) is None
