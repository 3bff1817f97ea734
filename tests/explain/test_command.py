import json
from pathlib import Path

from tests.explain.logs import OUT_OF_MEMORY, STALE_OVERRIDE


def test_a_powershell_redirect_is_read(compat):
    Path("log.txt").write_text(f"python : {STALE_OVERRIDE}At line:1 char:1\n", encoding="utf-16")
    result = compat("explain", "log.txt")
    assert result.returncode == 1
    assert '$ pip install "transformers<1.2"' in result.stdout


def test_a_cause_that_is_no_incompatibility_exits_with_0(compat):
    assert compat("explain", stdin=OUT_OF_MEMORY).returncode == 0


def test_an_empty_or_absent_log_exits_with_2(compat):
    assert compat("explain", stdin="\n").returncode == 2
    assert compat("explain", "absent.txt").returncode == 2


def test_unavailable_history_exits_with_3_and_says_so(compat, library):
    library.failure = 503
    result = compat("explain", "--json", stdin=STALE_OVERRIDE)
    assert result.returncode == 3
    assert "was not checked" in json.loads(result.stdout)["notes"][0]
