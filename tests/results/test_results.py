"""The results' verdict, their file, and merging."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from compat.results import store
from compat.results.model import merge
from compat_harness.cells import Status
from tests.support.sample_results import cell, results

DATA = Path(__file__).parents[1] / "data"


@pytest.mark.parametrize(
    ("statuses", "exit_code"),
    [
        (["pass", "unsupported", "unresolvable"], 0),
        (["pass", "mismatch"], 1),
        (["not-run", "error"], 1),
        (["pass", "not-run"], 3),
        (["unsupported", "unresolvable"], 3),
        ([], 3),
    ],
)
def test_exit_codes(statuses, exit_code):
    assert results(*map(cell, statuses)).exit_code == exit_code


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.builds(cell, st.sampled_from(Status), family=st.text(), detail=st.text())))
def test_results_survive_the_file(cells):
    store.write(results(*cells), Path("results.json"))
    assert store.read(Path("results.json")) == results(*cells)


def test_a_schema_1_file_opens_whole():
    """Never regenerate this file: it stands for those that users already have."""
    store.write(store.read(DATA / "results-schema-1.json"), Path("again.json"))
    old, new = (
        json.loads(p.read_text()) for p in (DATA / "results-schema-1.json", Path("again.json"))
    )
    for key in ("cells", "environments"):
        for before, after in zip(old[key], new[key], strict=True):
            assert before.items() <= after.items()


def test_merging_keeps_the_later_result_unless_it_did_not_run():
    first = results(cell("mismatch"), cell("pass", check="parity"))
    second = results(cell("pass"), cell("not-run", check="parity"), cell("error", release="4.2"))
    merged = merge([first, second])
    assert [result.status for result in merged.cells] == ["pass", "pass", "error"]
    assert len(merged.environments) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"schema": 1, "cel', "not valid JSON"),
        ("[]", "not a results file"),
        ('{"schema": 2}', "upgrade compat"),
        ('{"schema": 1}', "cells: Field required"),
    ],
)
def test_a_bad_results_file_gets_a_message(compat, text, message):
    Path("results.json").write_text(text)
    result = compat("report", "results.json")
    assert (result.returncode, message in result.stderr) == (2, True)
