import pytest

from tests.explain.logs import (
    OWN_FRAME,
    assert_diagnosed,
    best_diagnosis,
    traceback,
)

CASES = {
    "removed": (
        "AttributeError: 'LlamaModel' object has no attribute '_prepare_mask'",
        "transformers",
        '"transformers<1.1"',
    ),
    "removed and restored": (
        "transformers 1.2.0\nAttributeError: 'LlamaModel' object has no attribute 'comes_back'",
        "transformers",
        "also there from 2.0",
    ),
    "removed from a guessed base": (
        "AttributeError: 'MyTrainer' object has no attribute 'use_apex'",
        "transformers",
        "removed in 1.2",
    ),
}
UNRELATED = {
    "None": traceback(
        OWN_FRAME, error="AttributeError: 'NoneType' object has no attribute 'shape'"
    ),
    "in no release": traceback(
        OWN_FRAME, error="AttributeError: 'LlamaModel' object has no attribute 'tpyo'"
    ),
    "another project's Trainer": "transformers 1.0.0\n"
    + traceback(OWN_FRAME, error="AttributeError: 'Trainer' object has no attribute 'use_apex'"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_missing_attribute_gets_its_culprit_and_fix(case):
    assert_diagnosed(*CASES[case])


@pytest.mark.parametrize("case", UNRELATED)
def test_an_attribute_that_no_release_explains_is_not_diagnosed(case):
    assert best_diagnosis(UNRELATED[case]) is None
