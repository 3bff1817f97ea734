import re
from pathlib import Path

import pytest

from compat.explain.ranking import explain
from compat.explain.rules import messages
from compat.explain.timeline import Libraries
from compat.facts import table, tomllib
from tests.explain.logs import OUT_OF_MEMORY

ROWS = table("messages")["message"]
SAMPLES_FILE = Path(__file__).parents[2] / "data" / "messages.toml"
SAMPLES = tomllib.loads(SAMPLES_FILE.read_text(encoding="utf-8"))["sample"]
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


@pytest.fixture(autouse=True)
def library():
    """Serve no index, in place of this folder's: a row needs no release history."""


def first_diagnosis(log):
    diagnoses = explain(log, Libraries(print, offline=True)).diagnoses
    assert diagnoses, log
    return diagnoses[0]


def test_every_row_has_a_sample_in_the_same_place():
    assert [sample["code"] for sample in SAMPLES] == [row["code"] for row in ROWS]


@pytest.mark.parametrize("place", range(len(SAMPLES)), ids=[sample["code"] for sample in SAMPLES])
def test_a_sample_is_diagnosed_first_by_its_own_row(place):
    sample = SAMPLES[place]
    diagnosis = first_diagnosis(sample["log"])
    assert (diagnosis.code, diagnosis.culprit) == (sample["code"], sample["culprit"])

    # Several rows share a code and a culprit, and only the cause tells those apart.
    fixed_parts = re.split(r"\{\w+\}", ROWS[place]["cause"])
    assert re.fullmatch(".+".join(map(re.escape, fixed_parts)), diagnosis.cause)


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
    assert first_diagnosis(log).command == 'pip install "flash-attn>=2.1.0" --no-build-isolation'


def test_running_out_of_memory_blames_nobody():
    diagnosis = first_diagnosis(OUT_OF_MEMORY)
    assert diagnosis.culprit == "none"
    assert "memory" in diagnosis.cause
