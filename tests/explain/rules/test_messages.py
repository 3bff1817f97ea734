import re

from compat.explain.rules import messages
from compat.facts import table
from tests.explain.logs import OUT_OF_MEMORY, assert_diagnosed, best_diagnosis

ROWS = table("messages")["message"]
MATCHING_KEYS = {"pattern", "beside", "warning"}
VERDICT_KEYS = {"code", "culprit", "confidence", "cause"}
FIX_KEYS = {
    "requirements",
    "arguments",
    "build_requirements",
    "variables",
    "shell_command",
    "advice",
}


def test_every_row_fills_in_a_cause_and_a_fix():
    for row in ROWS:
        names = [*re.compile(row["pattern"]).groupindex, "gpu", "install"]
        diagnosis = messages.fill_in(row, dict.fromkeys(names, "x"))
        assert diagnosis.cause, row
        assert diagnosis.fix, row


def test_no_row_has_a_key_that_would_be_ignored():
    for row in ROWS:
        assert set(row) <= MATCHING_KEYS | VERDICT_KEYS | FIX_KEYS, row


def test_no_row_spells_out_an_install_command():
    for row in ROWS:
        assert "pip install" not in str(row), row


def test_a_rows_requirement_is_filled_in_from_the_message():
    log = "ImportError: you need flash_attn package version to be greater or equal than 2.1.0."
    assert best_diagnosis(log).command == 'pip install "flash-attn>=2.1.0" --no-build-isolation'


def test_running_out_of_memory_blames_nobody():
    assert_diagnosed(OUT_OF_MEMORY, "none", "memory")
