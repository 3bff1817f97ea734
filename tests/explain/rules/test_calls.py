import pytest

from tests.explain.logs import (
    OWN_FRAME,
    SITE,
    STALE_OVERRIDE,
    assert_diagnosed,
    best_diagnosis,
    traceback,
)

CASES = {
    "new keyword, mangled by Markdown": (
        "TypeError: Arguments.init() got an unexpected keyword argument \u2018strategy\u2019",
        "transformers",
        "added only in 1.2",
    ),
    "keyword removed from a base": (
        "TypeError: MyTrainer.__init__() got an unexpected keyword argument 'tokenizer'",
        "transformers",
        "removed in 2.0",
    ),
    "newly required argument": (
        "TypeError: train() missing 1 required positional argument: 'data'",
        "transformers",
        '"transformers<2.0"',
    ),
    "stale override": (
        STALE_OVERRIDE,
        "transformers",
        "count=None",
    ),
    "fault inside a project": (
        "torch 2.1.0\n"
        + traceback(
            (f"{SITE}/big/a.py", "f", "g(x=1)"),
            error="TypeError: g() got an unexpected keyword argument 'shards'",
        ),
        "big",
        "inside big",
    ),
}
UNRELATED = {
    "own function": traceback(
        OWN_FRAME, error="TypeError: mine() got an unexpected keyword argument 'x'"
    ),
    "keyword in no release": traceback(
        OWN_FRAME,
        error="TypeError: LlamaModel.forward() got an unexpected keyword argument 'label'",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_refused_call_gets_its_culprit_and_fix(case):
    assert_diagnosed(*CASES[case])


@pytest.mark.parametrize("case", UNRELATED)
def test_a_call_that_no_release_explains_is_not_diagnosed(case):
    assert best_diagnosis(UNRELATED[case]) is None
