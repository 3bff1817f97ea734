import pytest

from tests.explain.logs import (
    OWN_FRAME,
    assert_diagnosed,
    best_diagnosis,
    traceback,
)

NO_FLASH = "ImportError: cannot import name 'Flash' from 'transformers'"
CASES = {
    "removed name": (
        NO_FLASH,
        "transformers",
        '"transformers>=1.1.2,<2.0"',
    ),
    "stated release is too old": (
        f"transformers 1.0.0\n{NO_FLASH}",
        "transformers",
        "too old",
    ),
    "stated release has the name": (
        f"transformers==1.2.0\n{NO_FLASH}",
        "transformers",
        "contradicts",
    ),
    "moved module": (
        "ModuleNotFoundError: No module named 'transformers.deepspeed'",
        "transformers",
        "integrations.deepspeed",
    ),
    "name in a compiled library": (
        "AttributeError: module 'torch' has no attribute 'uint64'",
        "torch",
        "torch>=2.3",
    ),
    "misspelling": (
        "ImportError: cannot import name 'LlamaModell' from 'transformers'",
        "none",
        "LlamaModel?",
    ),
    "own file hides the library": (
        traceback(
            ("/home/u/transformers.py", "<module>", ""),
            error="ImportError: cannot import name 'Flash' from partially initialized module "
            "'transformers'",
        ),
        "none",
        "Rename",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_failed_import_gets_its_culprit_and_fix(case):
    assert_diagnosed(*CASES[case])


def test_a_name_missing_from_the_users_own_module_is_not_diagnosed():
    log = traceback(OWN_FRAME, error="ImportError: cannot import name 'x' from 'mine'")
    assert best_diagnosis(log) is None


def test_no_private_name_from_a_log_goes_to_the_index(library):
    best_diagnosis("ImportError: cannot import name 'x' from 'secret_project.y'")
    assert not library.requests
