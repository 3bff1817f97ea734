"""Logs from public bug reports get the right answer, from the real history of each library."""

import json
from pathlib import Path

import pytest

from benchmarks.explain import is_right
from compat.explain.command import ExplainOptions
from compat.report.text import explanation

CASES = sorted(
    file.parent for file in (Path(__file__).parents[1] / "data/cases").glob("*/case.json")
)

pytestmark = pytest.mark.real


@pytest.fixture
def library():
    """These read real releases, and not those of the toy library."""


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_first_diagnosis_is_right(case):
    found = ExplainOptions().explain((case / "input.txt").read_text(encoding="utf-8"), print)
    diagnoses = explanation.as_json(found)["diagnoses"]
    assert is_right(json.loads((case / "case.json").read_bytes()), diagnoses), diagnoses[:1]
