"""A pool that yields each session's results as it ends, and can be told to stop."""

from pathlib import Path

import pytest

from compat.matrix import loading
from compat.sweep import plan
from compat.sweep.run import pool
from tests.support.toy_stack import HOST, project, publish

pytestmark = pytest.mark.slow

TESTS = """
import pathlib, time, lib
def test_quick(): pass
def test_slow():
    if lib.HANGS:
        pathlib.Path({marker!r}).touch()
        time.sleep(600)
"""


def test_stopping_keeps_what_had_finished_and_starts_nothing_more(index, tmp_path, monkeypatch):
    for name, value in HOST.items():
        monkeypatch.setenv(name, value)
    marker = tmp_path / "hanging"
    project(index, 'lib = ["1.0", "1.1", "1.2"]', TESTS.format(marker=str(marker)))
    publish(index, "lib", {"1.0": "HANGS = 0", "1.1": "HANGS = 1", "1.2": "HANGS = 0"})
    sessions = plan.make(loading.load(None))

    ended = pool.stream(sessions, Path("logs"), 1, pool.Events(), should_stop=marker.exists)
    whole, cut_off = (results.cells for results in ended)
    assert [cell.status for cell in whole] == ["pass", "pass"]
    assert [cell.status for cell in cut_off] == ["pass", "not-run"]
    assert cut_off[-1].reason == "interrupted"
