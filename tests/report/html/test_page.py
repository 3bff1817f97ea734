"""The HTML report, in Chromium."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from compat.results import store
from tests.support.real_stack import ROOT
from tests.support.sample_results import cell, results

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
HOSTILE = "\"><img src=x onerror=alert(1)>$(id)'"
CELLS = [
    cell("pass", "4.9"),
    cell("pass", "4.10"),
    cell("mismatch", "4.11", detail="off by 3.4", known="drops the softcap"),
    cell("pass", "4.9", "gpt2"),
    cell("pass", "4.11", "gpt2"),
]
ROWS = ".heat tbody tr:visible"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def opened(browser, file, suffix="", **options):
    """Open a page, and insist that it logs nothing, and fetches nothing but itself."""
    page, requests, messages = browser.new_page(**options), set(), []
    page.on("request", lambda request: requests.add(request.url.split("?")[0].split("#")[0]))
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)
    page.goto(Path(file).absolute().as_uri() + suffix)
    yield page
    assert (requests, messages) == ({Path(file).absolute().as_uri()}, [])
    page.close()


@pytest.fixture
def report(compat):
    store.write(results(*CELLS), Path("results.json"))
    assert compat("report", ".").returncode == 0
    return "index.html"


def test_it_leads_with_the_newest_right_release_of_each_family(browser, report):
    with opened(browser, report) as page:
        assert page.locator(".cards p").all_text_contents() == ["llama\n4.10", "gpt2\n4.11"]
        assert page.locator(".heat thead span").all_text_contents() == ["4.9", "4.10", "4.11"]


def test_filters_are_kept_in_the_address(browser, report):
    with opened(browser, report) as page:
        page.select_option("[name=family]", "gpt2")
        assert page.url.endswith("?family=gpt2")
        page.reload()
        expect(page.locator(ROWS)).to_contain_text(["gpt2"])
        assert page.locator(ROWS).count() == page.locator(".cards li:visible").count() == 1
        page.check("[name=faults]")
        assert page.locator(ROWS).count() == 0


def test_a_cell_opens_from_the_keyboard_and_from_a_deep_link(browser, report):
    with opened(browser, report) as page:
        page.focus(".heat td a")
        for key in ("ArrowRight", "ArrowRight", "Enter"):
            page.keyboard.press(key)
        expect(page.locator(".cells:visible")).to_contain_text("off by 3.4")
        link = page.url.partition("#")[2]
        page.keyboard.press("Escape")
        expect(page.locator(".cells:visible")).to_have_count(0)
        expect(page.locator(".heat td a.mismatch")).to_be_focused()
    with opened(browser, report, f"?faults=only#{link}") as page:
        assert page.locator(ROWS).count() == 1
        assert "compat run default --family llama" in page.inner_text(".cells:visible")


def test_it_reads_without_a_script(browser, report):
    with opened(browser, report, java_script_enabled=False) as page:
        assert not page.is_visible("#filters")
        page.click(".heat td a.mismatch")
        assert "drops the softcap" in page.inner_text(".cells:visible")


def test_the_summaries_never_show_an_emulation_or_a_prediction_as_measured(browser):
    with opened(browser, ROOT / "reports/history/index.html") as page:
        defects = page.locator(".defects li")
        expect(defects.filter(has_text="only the first row").locator("i.emulated")).to_have_count(1)
        expect(defects.filter(has_text="ALiBi twice").locator("i.emulated")).to_have_count(0)
        outlooks = page.text_content("#gpus")
        assert "Predicted wrong in 4.42.4" in outlooks
        assert "Wrong output in" not in outlooks


def test_text_from_tests_stays_text(browser, compat):
    store.write(results(cell("pass")), Path("nox/session/results.json"))
    red = cell("error", "4.2", HOSTILE, detail=HOSTILE, traceback="</pre><script>x()</script>")
    store.write(results(red), Path("b.json"))
    assert compat("report", "nox", "b.json", "--out", "site").returncode == 0
    with opened(browser, "site/index.html") as page:
        assert page.inner_text("h1") == "1 cell is red with no known cause."
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
        page.select_option("[name=family]", HOSTILE)
        page.click("#grid td .error")
        assert HOSTILE in page.inner_text(".cells:visible")


def test_the_published_history_fits_a_phone_and_opens_a_deep_link(browser):
    link = "?family=falcon-alibi#falcon-alibi-eager-4.57.6"
    phone = {"width": 375, "height": 700}
    with opened(browser, ROOT / "reports/history/index.html", link, viewport=phone) as page:
        assert "ALiBi twice" in page.inner_text(".cells:visible")
        assert page.evaluate("document.documentElement.scrollWidth") <= phone["width"]
