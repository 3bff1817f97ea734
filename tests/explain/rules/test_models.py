import pytest

from tests.explain.logs import (
    OWN_FRAME,
    SITE,
    assert_diagnosed,
    best_diagnosis,
    traceback,
)

CASES = {
    "type is too new": (
        "has model type `qwen3` but Transformers does not recognize this",
        "transformers",
        "added in 4.51",
    ),
    "stated release has the type": (
        "transformers 4.52.4\nhas model type `qwen3` but Transformers does not recognize this",
        "transformers",
        "4.51. The report states",
    ),
    "type is in no release": (
        "has model type `homemade` but Transformers does not recognize this",
        "transformers",
        "--upgrade transformers",
    ),
    "bare KeyError": (
        "KeyError: 'qwen3'",
        "transformers",
        "added in 4.51",
    ),
    "type is registered twice": (
        "ValueError: 'qwen3' is already used by a Transformers config",
        "transformers",
        '"transformers<4.51"',
    ),
    "wrapper refuses a path": (
        traceback(
            (f"{SITE}/wrap/m.py", "__init__", ""),
            error="ValueError: Wrapped does not support Flash Attention 2.0 yet",
        ),
        "wrap",
        "eager",
    ),
    "path came later": (
        "ValueError: GPT2LMHeadModel does not support Flash Attention 2.0 yet",
        "transformers",
        "path only from",
    ),
    "new rope_scaling": (
        "ValueError: `rope_scaling` must be a dictionary with two fields",
        "transformers",
        '"transformers>=4.43.1"',
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_refused_model_gets_its_culprit_and_fix(case):
    assert_diagnosed(*CASES[case])


def test_a_key_error_in_the_users_own_code_is_not_taken_for_a_model_type():
    assert best_diagnosis(traceback(OWN_FRAME, error="KeyError: 'llama'")) is None
