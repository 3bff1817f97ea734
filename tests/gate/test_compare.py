"""The transition table, the pairing, and every form of the gate's answer."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat.gate.compare import compare
from compat.results import store
from compat.results.model import Shard
from compat_harness.cells import NO_TESTS, PROJECT_TESTS, Status
from tests.support.sample_results import cell, results

SHIPPED = "sdpa drops the attention softcap"


def judged(before, after):
    """Beside one cell that passes on both sides, so that there is always a pair."""
    baseline = results(cell("pass", "4.1", check="forward"), *before)
    comparison = compare(baseline, results(cell("pass", "4.2", check="forward"), *after))
    return [change.kind.value for change in comparison.changes], comparison.exit_code


@pytest.mark.parametrize(
    ("before", "after", "kinds", "code"),
    [
        ("pass", "pass", [], 0),
        ("pass", "mismatch", ["regressions"], 1),
        ("pass", "error", ["regressions"], 1),
        ("pass", "unsupported", ["regressions"], 1),
        ("pass", "unresolvable", ["regressions"], 1),
        (None, "mismatch", ["regressions"], 1),
        (None, "error", ["regressions"], 1),
        ("unsupported", "mismatch", ["regressions"], 1),
        ("pass", None, ["lost"], 1),
        ("pass", "not-run", ["lost"], 3),
        ("error", "error", ["still_failing"], 0),
        ("mismatch", "error", ["still_failing"], 0),
        ("error", "unsupported", ["still_failing"], 0),
        ("error", "pass", ["fixed"], 0),
        ("mismatch", "pass", ["fixed"], 0),
        ("mismatch", "unsupported", ["fixed"], 0),
        ("error", "not-run", ["not_run"], 3),
        ("error", None, [], 0),
        (None, "pass", [], 0),
        ("unsupported", "unsupported", [], 0),
    ],
)
def test_transition(before, after, kinds, code):
    old = [cell(before, "4.1")] if before else []
    assert judged(old, [cell(after, "4.2")] if after else []) == (kinds, code)


def test_weaker_evidence_is_lost():
    emulated = replace(cell("pass", "4.2"), evidence="emulated")
    assert judged([cell("pass")], [emulated]) == (["lost"], 1)
    assert judged([replace(cell("pass"), device="a100")], [emulated]) == (["lost"], 1)


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"known": "ours", "known_by": "matrix"}, 0),
        ({"known": SHIPPED, "known_by": "matrix"}, 0),
        ({"known": SHIPPED, "known_by": "compat"}, 1),
        ({"known": "ours"}, 0),
        ({"known": SHIPPED}, 1),
    ],
)
def test_only_the_users_own_known_entry_excuses_a_regression(fields, code):
    assert judged([cell("pass")], [cell("mismatch", "4.2", **fields)]) == (["regressions"], code)


def test_a_problem_outranks_a_doubt():
    before = [cell("pass"), cell("pass", family="gpt2")]
    assert judged(before, [cell("error", "4.2"), cell("not-run", "4.2", "gpt2")])[1] == 1


@pytest.mark.parametrize("candidate", [cell("error", "4.0"), cell("error", family="gpt2")])
def test_no_pairs_is_no_answer(candidate):
    assert compare(results(cell("pass")), results(candidate)).exit_code == 3


def at(status, **pins):
    return replace(cell(status, str(pins)), pins=pins)


def test_a_cell_pairs_with_the_nearest_lower_release_that_shares_its_other_axes():
    baseline = results(
        at("pass", tf="4.9", fa="2.5"),
        at("error", tf="4.10", fa="2.5"),
        at("pass", tf="4.10", fa="2.8"),
    )
    candidate = results(
        at("pass", tf="4.9", fa="2.5"),
        at("error", tf="4.11", fa="2.5"),
        at("error", tf="4.11", fa="2.8"),
    )
    assert [(c.kind.value, c.before.pins) for c in compare(baseline, candidate).changes] == [
        ("still_failing", {"tf": "4.10", "fa": "2.5"}),
        ("regressions", {"tf": "4.10", "fa": "2.8"}),
    ]


def test_an_axis_that_follows_another_does_not_prevent_pairing():
    baseline, candidate = at("pass", tf="4.1", acc="0.1"), at("error", tf="4.2", acc="0.2")
    assert compare(results(baseline), results(candidate)).exit_code == 1


def test_a_cell_dropped_only_from_the_new_release_is_lost():
    assert judged([cell("pass")], [cell("pass"), cell("pass", check="forward")]) == (["lost"], 1)


def own(status, release, check, detail="detail"):
    return replace(cell(status, release, "", check, detail), attention="", dtype="")


@pytest.mark.parametrize(
    ("stand_in", "expected"),
    [
        (own("not-run", "4.2", PROJECT_TESTS.check), (["not_run", "lost"], 3)),
        (own("not-run", "4.2", PROJECT_TESTS.check, NO_TESTS), (["not_run", "lost"], 1)),
        (own("unresolvable", "4.2", PROJECT_TESTS.check), (["regressions"], 1)),
        (own("error", "4.2", "t/test_a.py"), (["regressions"], 1)),
    ],
)
def test_a_test_that_was_never_collected_takes_the_fate_of_what_holds_it(stand_in, expected):
    kinds, code = judged([own("pass", "4.1", "t/test_a.py::Class::test[a/b]")], [stand_in])
    assert (kinds[-1], code) == (expected[0][-1], expected[1])


def test_a_missing_shard_is_neither_green_nor_a_loss():
    baseline = results(cell("pass"), cell("pass", "4.2"))
    candidate = replace(results(cell("pass")), shards=(Shard("p", 1, 2),))
    assert compare(baseline, candidate).exit_code == 3


@given(st.lists(st.tuples(st.sampled_from(Status), st.sampled_from(["4.1", "4.2", "5.0"]))))
def test_no_run_fails_against_itself(drawn):
    same = results(*(cell(s, release, f"f{n}") for n, (s, release) in enumerate(drawn)))
    assert compare(same, same).blocking == []


HOSTILE = "<b>@me</b> `x` %0A\n::set-env name=A::b\x00"


@pytest.fixture
def gate(compat):
    def side(status, release, tokenizers, detail):
        made = results(*(cell(status, release, f"f{n}", detail=detail) for n in range(200)))
        packages = {"transformers": release, "tokenizers": tokenizers, "numpy": "2"}
        return replace(made, environments=(replace(made.environments[0], packages=packages),))

    store.write(side("pass", "4.1", "0.1", ""), Path("old/results.json"))
    store.write(side("error", "4.2", "0.2", HOSTILE), Path("new.json"))

    def run(*arguments, **variables):
        result = compat("gate", "old", "new.json", *arguments, **variables)
        assert result.returncode == 1
        return result.stdout

    return run


def test_one_broken_import_is_one_entry_beside_the_packages_that_differ(gate):
    document = json.loads(gate("--json"))
    assert [len(each["cells"]) for each in document["regressions"]] == [200]
    assert (document["schema"], document["lost"], document["fixed"]) == (1, [], [])
    assert document["packages"][0]["changed"] == {
        "transformers": ["4.1", "4.2"],
        "tokenizers": ["0.1", "0.2"],
    }
    text = gate()
    assert text.startswith("The gate fails: 200 cells regressed.")
    assert text.count("pass -> error") == 1
    assert "tokenizers 0.1 -> 0.2" in text


def test_a_tests_text_stays_text_on_github(gate):
    lines = gate("--format", "github", GITHUB_STEP_SUMMARY="summary.md").splitlines()
    commands = [line for line in lines if line.lstrip().startswith("::")]
    assert [line.split()[0] for line in commands] == ["::error", "::error"]
    assert "%250A%0A::set-env" in commands[1]
    summary = Path("summary.md").read_text()
    assert summary == gate("--format", "markdown")
    assert "  - `` golden: <b>@me</b> `x` %0A ::set-env name=A::b ``" in summary


def test_junit_has_a_case_for_each_cell(gate, compat):
    suite = ElementTree.fromstring(gate("--format", "junit", "--out", "all"))[0]
    assert (suite.get("tests"), suite.get("failures")) == ("200", "200")
    assert "<b>@me</b>" in suite[0][0].get("message")
    assert {p.name for p in Path("all").iterdir()} == {"gate.json", "junit.xml", "summary.md"}
    compat("report", "old", "--format", "junit")
    suite = ElementTree.parse("old/junit.xml").getroot()[0]
    assert (suite.get("tests"), suite.get("failures")) == ("200", "0")


def test_a_report_can_lead_with_what_changed(gate, compat):
    for form, name in (("markdown", "summary.md"), ("html", "index.html")):
        compat("report", "new.json", "--baseline", "old", "--format", form)
        assert "The gate fails: 200 cells regressed." in Path(name).read_text()
