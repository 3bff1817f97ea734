"""The page of the published history, in Chromium."""

import json
import random
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from compat.defects import ledger, questions
from compat.report.text import defects
from tests.support.browsing import HISTORY, PHONE, needs_chromium, opened
from tests.support.real_stack import ROOT

pytestmark = needs_chromium

# The page's answers, in the shape of `as_lists` below.
ANSWERS = """async (asked) => {
    %s
    const words = ({ head, names, tail, areModels }) =>
        head + names.join(areModels ? ", " : " and ") + tail;
    const ofEntry = ({ title, lines }) => [words(title), lines.map(words)];
    const ofSection = ({ heading, entries }) => [heading, entries.map(ofEntry)];
    return asked
        .map(([name, releases]) => answerTo(ask(name, releases)))
        .map(({ headline, sections }) => [headline, sections.map(ofSection)]);
}"""
LOOKUP = (ROOT / "compat/report/html/templates/lookup.js").read_text()
IS_UNCOVERED = """(one) => {
    const { left, top, width, height } = one.getBoundingClientRect();
    return one.contains(document.elementFromPoint(left + width / 2, top + height / 2));
}"""


@pytest.fixture(scope="module")
def history(browser):
    with opened(browser, HISTORY) as page:
        yield page


def go_to(page, address):
    """Show another view as the Back button would, which is quicker than loading the page again."""
    page.evaluate("address => history.pushState(null, '', location.pathname + address)", address)
    page.evaluate("dispatchEvent(new PopStateEvent('popstate'))")


def as_lists(outline):
    sections = [
        [section.heading, [[entry.title, list(entry.lines)] for entry in section.entries]]
        for section in outline.sections
        if section.entries
    ]
    return [outline.headline, sections]


def test_it_is_under_five_megabytes():
    assert HISTORY.stat().st_size < 5_000_000


def test_the_page_and_the_terminal_give_the_same_answers(history):
    published, draw = ledger.published(), random.Random(0)
    faulty = [model.family for model in published.models if any(row.faults for row in model.rows)]
    names = [*draw.sample(faulty, 25), "gemma2", "LLAMA", "type:gemma3", "gpt_oss", "falcon", "vit"]
    asked = [(name, draw.sample(published.releases, count)) for name in names for count in range(3)]
    asked += [("", ["4.57.6"]), ("", ["4.57.6", "latest"]), ("opt", ["v4.52"]), ("opt", ["9.9"])]
    assert LOOKUP in HISTORY.read_text(), "publish the history again"
    answers = history.evaluate(ANSWERS % LOOKUP, asked)
    for (name, releases), answer in zip(asked, answers, strict=True):
        question = questions.ask(published, name or None, releases)
        expected = as_lists(defects.of_question(question, most_names=len(published.models)))
        assert answer == expected, (name, releases)


def test_typing_a_model_and_a_release_gives_the_answer_in_words(history):
    go_to(history, "")
    assert history.locator("main > section").first.get_attribute("id") == "lookup"
    history.focus("[name=family]")
    history.keyboard.type("gemma2")
    history.keyboard.press("Tab")
    history.keyboard.type("4.57.6")
    reply = history.locator("#reply")
    expect(reply.locator("li", has_text="sdpa drops the attention softcap").first).to_contain_text(
        "Right instead: eager"
    )
    expect(reply.locator("h3")).to_contain_text(["What is wrong", "nearest clean", "Not checked"])
    history.keyboard.press("Tab")
    history.keyboard.type("5.27.1")
    expect(reply.locator("h3")).to_contain_text(["What it changes", "What it fixes"])


def test_a_release_alone_lists_its_faults_and_a_long_list_can_be_expanded(history):
    go_to(history, "?release=4.57.6")
    fault = history.locator("#reply li", has_text="do_sample=False").first
    before = fault.locator("a").count()
    fault.locator(".more").first.click()
    assert fault.locator("a").count() > before
    fault.locator("a").first.click()
    expect(history.locator("[name=family]")).not_to_have_value("")


def test_a_defects_range_and_link_are_those_of_the_family_in_view(history):
    go_to(history, "?family=gemma3&path=flash-attn+2.8.3")
    defect = history.locator(".defects > li", has_text="flash-attn window is one token too wide")
    expect(defect.locator(".releases:visible")).to_have_text(["4.50.3 to 4.53.3, 4.55.4"])
    [link] = defect.locator("a:visible").all()
    assert link.get_attribute("href") == "#gemma3-flash-attn-2.8.3-4.50.3"


def test_a_cell_with_two_causes_counts_under_both(history):
    go_to(history, "?family=gemma2&path=flash-attn+2.5.8")
    defect = history.locator(".defects > li", has_text="flash-attn before 2.6 has no softcap")
    expect(defect.locator(".releases:visible")).to_have_text("4.43.4 to 4.46.3, 4.55.4 to 5.20.2")


def test_the_gpu_table_shows_the_timelines_range_beside_its_own_and_says_why(history):
    go_to(history, "?family=gpt2")
    table = history.locator("#gpus details:visible")
    expect(table).to_contain_text("Predicted wrong in 4.56.2 to 4.57.6")
    expect(table.locator("tfoot")).to_contain_text("4.54.1 to 5.1.0: packing")
    expect(history.locator("#gpus")).to_contain_text("The timeline can differ")
    assert "Wrong output in" not in history.text_content("#gpus")  # nothing was measured on one


def test_another_path_is_not_called_wrong_numbers(history):
    go_to(history, "?family=bloom#bloom-sdpa-4.55.4")
    expect(history.locator(".cells h3")).to_have_text(
        "bloom, sdpa, transformers 4.55.4: got another attention path"
    )


def test_an_emulation_never_looks_measured(history):
    go_to(history, "")
    defects = history.locator(".defects > li")
    expect(defects.filter(has_text="only the first row").locator("i.emulated")).to_have_count(1)
    expect(defects.filter(has_text="ALiBi twice").locator("i.emulated")).to_have_count(0)


def test_on_a_phone_nothing_hides_under_the_labels(browser):
    link = "?family=falcon-alibi#falcon-alibi-eager-4.57.6"
    with opened(browser, HISTORY, link, viewport=PHONE) as page:
        expect(page.locator(".cells")).to_contain_text("ALiBi twice")
        assert page.locator(".heat [aria-current]").evaluate(IS_UNCOVERED)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        page.keyboard.press("Escape")
        for key in ["ArrowLeft"] * 16 + ["Home", "ArrowDown", "End"]:
            page.keyboard.press(key)
            assert page.locator(".heat :focus").evaluate(IS_UNCOVERED), key

        frame = page.locator("#gpus details:visible .scroll")
        frame.evaluate("one => { one.scrollIntoView(); one.scrollLeft = one.scrollWidth }")
        assert frame.locator("tbody th").first.evaluate(IS_UNCOVERED)


@pytest.mark.real
def test_a_copied_command_gives_that_cells_status(history, compat):
    go_to(history, "?family=gemma2#gemma2-sdpa-4.57.6")
    history.context.grant_permissions(["clipboard-read", "clipboard-write"])
    history.click(".cells .copy")
    expect(history.locator(".cells .copy")).to_have_text("Copied")
    program, *arguments = shlex.split(history.evaluate("navigator.clipboard.readText()"))
    shown = ", ".join(history.locator(".cells .is-mismatch b").all_text_contents())

    assert (program, compat(*arguments).returncode) == ("compat", 0)  # each has a known cause
    cells = json.loads(Path("compat-results/rerun/results.json").read_text())["cells"]
    assert {cell["pins"]["transformers"] for cell in cells} == {"4.57.6"}
    wrong = {cell["check"] for cell in cells if cell["status"] == "mismatch"}
    assert wrong == set(shown.replace("\N{NOT EQUAL TO} ", "").split(", "))
    assert "golden" in wrong
