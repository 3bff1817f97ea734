from compat.explain.ranking import explain
from compat.explain.timeline import Libraries
from tests.explain.logs import (
    OUT_OF_MEMORY,
    OWN_FRAME,
    STALE_OVERRIDE,
    assert_diagnosed,
    best_diagnosis,
    traceback,
)


def test_a_log_with_no_failure_has_no_diagnosis():
    assert best_diagnosis("all is well") is None


def test_a_message_in_quoted_source_is_not_diagnosed():
    frame = ("/a.py", "f", 'raise OSError("Torch not compiled with CUDA enabled")')
    assert best_diagnosis(traceback(frame, error="KeyError: 1")) is None


def test_the_exception_outranks_a_warning_about_versions():
    log = f"torch 2.2.2\nnumpy 2.0.0\nUserWarning: _ARRAY_API not found\n{OUT_OF_MEMORY}"
    assert_diagnosed(log, "none", "memory")


def test_a_handled_error_is_only_a_lead():
    log = STALE_OVERRIDE + traceback(OWN_FRAME, error="KeyError: 'label'")
    explanation = explain(log, Libraries(print))
    assert explanation.exception == "KeyError: 'label'"
    assert explanation.diagnoses[0].confidence == "low"
