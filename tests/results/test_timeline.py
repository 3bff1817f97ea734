"""Laying results out along one package's releases."""

from dataclasses import replace

from compat.results.timeline import Timeline
from tests.support.sample_results import cell, results


def test_the_newest_right_release_may_decline_a_check_but_not_fail_one():
    timeline = Timeline(
        results(
            cell("pass", "4.9"),
            cell("pass", "4.10"),
            cell("unsupported", "4.10", check="packing"),
            cell("pass", "4.11"),
            cell("mismatch", "4.11", check="packing", known="leaks between sequences"),
        )
    )
    assert timeline.releases == ["4.9", "4.10", "4.11"]
    assert timeline.newest_right("llama") == "4.10"


def test_a_fault_in_one_dtype_gets_a_row_of_its_own():
    timeline = Timeline(results(cell("pass"), replace(cell("error"), dtype="bfloat16")))
    assert {row.lane.label: row.has_red for row in timeline.rows} == {
        "sdpa float32": False,
        "sdpa bfloat16": True,
    }
