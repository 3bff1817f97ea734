"""Opens reports in Chromium."""

import base64
import gzip
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.support.real_stack import ROOT

HISTORY = ROOT / "reports/history/index.html"
PHONE = {"width": 390, "height": 800}
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
_PACKED = re.compile(r'(?<=id="data">)[^<]*')


def unpacked(text):
    """Return a file's text. If it is a page, its data is put back as plain JSON."""
    return _PACKED.sub(lambda data: gzip.decompress(base64.b64decode(data[0])).decode(), text)


@contextmanager
def chromium():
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
    if options.get("java_script_enabled", True):
        page.wait_for_selector("body.started")
    yield page
    assert (requests, messages) == ({Path(file).absolute().as_uri()}, [])
    page.close()
