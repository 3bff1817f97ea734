"""Laying results out along one package's releases, and finding how far each defect reaches."""

from dataclasses import replace

from compat.annotate.defects import defects_in
from compat.annotate.timeline import Timeline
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
    assert timeline.newest_right("llama").release == "4.10"


def test_a_fault_in_one_dtype_gets_a_row_of_its_own():
    timeline = Timeline(results(cell("pass"), replace(cell("error"), dtype="bfloat16")))
    assert {row.lane.label: row.has_red for row in timeline.rows} == {
        "sdpa float32": False,
        "sdpa bfloat16": True,
    }


def test_a_silent_defect_comes_first_and_a_range_breaks_where_the_defect_is_absent():
    timeline = Timeline(
        results(
            *(cell("error", release, known="raises") for release in ("4.1", "4.2", "4.4")),
            cell("mismatch", "4.3", known="is silent"),
        )
    )
    ranges = [(defect.reason, timeline.span(defect.releases)) for defect in defects_in(timeline)]
    assert ranges == [("is silent", "4.3"), ("raises", "4.1 to 4.2, 4.4")]
