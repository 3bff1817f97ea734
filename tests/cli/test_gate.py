"""Every format of the gate's answer, through the command line."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from compat.results import store
from tests.support.sample_results import cell, results

HOSTILE = "<b>@me</b> `x` %0A\n::set-env name=A::b\x00"


@pytest.fixture
def gate(compat):
    """Return a function that gates a sweep in which 200 cells regressed for one cause."""

    def side(status, release, tokenizers, detail):
        families = [f"family{number}" for number in range(200)]
        made = results(*(cell(status, release, family, detail=detail) for family in families))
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
    assert [len(finding["cells"]) for finding in document["regressions"]] == [200]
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
    assert {path.name for path in Path("all").iterdir()} == {"gate.json", "junit.xml", "summary.md"}
    compat("report", "old", "--format", "junit")
    suite = ElementTree.parse("old/junit.xml").getroot()[0]
    assert (suite.get("tests"), suite.get("failures")) == ("200", "0")


def test_a_report_can_lead_with_what_changed(gate, compat):
    for output_format, name in (("markdown", "summary.md"), ("html", "index.html")):
        compat("report", "new.json", "--baseline", "old", "--format", output_format)
        assert "The gate fails: 200 cells regressed." in Path(name).read_text()
