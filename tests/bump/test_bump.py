"""`compat bump`, through real environments of small packages."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.toy_stack import HOST, project, publish

USES_F = "import lib\ndef test_f(): lib.f\ndef test_never(): assert False"


@pytest.fixture
def bump(compat):
    def run(*arguments):
        result = compat("bump", "--json", *arguments, **HOST)
        return result.returncode, json.loads(result.stdout)

    return run


def test_the_guilty_package_and_release_are_named_with_the_newest_safe_set(index, bump):
    project(index, 'lib = "1.0"\nother = "1.0"', USES_F)
    publish(index, "lib", {"1.0": "f=1", "1.1": "f=1", "1.1.1": "", "2.0": ""})
    publish(index, "other", {"1.0": "", "3.0": ""})
    before = Path("compat.toml").read_text()
    code, answer = bump("--write")
    assert (code, Path("compat.toml").read_text()) == (1, before)
    blamed = [(boundary["package"], boundary["first_bad"]) for boundary in answer["blamed"]]
    assert blamed == [("lib", "1.1.1")]
    assert answer["safe"] == {"other": "3.0", "lib": "1.1"}
    checks = {
        kind: [finding["cells"][0]["check"] for finding in answer[kind]]
        for kind in ("regressions", "still_failing")
    }
    assert checks == {
        "regressions": ["t/test_it.py::test_f"],
        "still_failing": ["t/test_it.py::test_never"],
    }
    assert "--to lib==1.1 --write" in Path("compat-results/bump/summary.md").read_text()


def test_a_flake_does_not_stop_a_bump_and_the_pin_is_written(index, bump):
    flaky = """
import lib, os
def test_once():
    assert lib.__version__ == "1.0" or os.path.exists("seen") or os.mkdir("seen")
"""
    project(index, 'lib = ["1.0"]  # keep me', flaky)
    publish(index, "lib", {"1.0": "", "1.1": "", "2.0rc1": ""})
    code, answer = bump("--write")
    assert (code, len(answer["flaky"]), answer["written"]) == (0, 1, True)
    assert 'lib = ["1.1"]  # keep me' in Path("compat.toml").read_text()
    index.requests.clear()
    assert bump()[1]["candidates"] == {}
    # With nothing to bump, no environment is resolved, so only this package is asked about.
    assert all("lib" in request for request in index.requests)


def test_a_git_ref_can_be_the_candidate(index, bump, compat):
    project(index, 'lib = "1.0"', USES_F)
    publish(index, "lib", {"1.0": "f=1"})
    wheel = index.add("lib", "1.1.dev0")
    Path("repo").mkdir()
    Path("repo/pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "build"\nbackend-path = ["."]'
    )
    Path("repo/build.py").write_text(
        "import shutil\ndef build_wheel(to, *a, **k):\n"
        f"    shutil.copy({str(wheel)!r}, to); return {wheel.name!r}"
    )
    git = "git init -qb main && git add . && git -c user.name=a -c user.email=a@b commit -qm m"
    subprocess.run(git, shell=True, check=True, cwd="repo")
    target = f"lib @ git+{Path('repo').absolute().as_uri()}@main"
    code, answer = bump("--to", target)
    assert code == 1
    assert answer["blamed"][0]["first_bad"].startswith("1.1.dev0+g")
    assert "repo" not in Path("compat-results/bump/candidate/results.json").read_text()
    assert compat("bump", "--to", target, "--write").returncode == 2


def test_an_index_that_is_down_is_no_verdict(index, compat):
    project(index, 'lib = "1.0"', USES_F)
    index.failure = 500
    assert compat("bump", **HOST).returncode == 3


def test_a_failure_that_depends_on_order_blocks_and_is_blamed_and_bisected(index, bump, compat):
    leaky = "last = [1]\ndef f(n=None):\n    last[0] = n or last[0]\n    return last[0]"
    tests = "from lib import f\ndef test_a(): assert f(5) == 5\ndef test_b(): assert f() == 1"
    project(index, 'lib = ["1.0", "latest"]', tests)
    publish(index, "lib", {"1.0": "def f(n=1): return n", "1.1": leaky, "2.0": leaky})
    code, answer = bump("--write")
    assert (code, answer["flaky"], answer["blamed"][0]["first_bad"]) == (1, [], "1.1")
    bisected = compat("bisect", "lib", "--good", "1.0", "--bad", "2.0", **HOST)
    assert bisected.stdout.startswith("lib 1.1 is the first bad release;")


def test_a_known_wrong_answer_that_becomes_a_crash_stops_the_bump(index, bump):
    project(index, 'lib = "1.0"', "import lib\ndef test_f(): assert lib.f() == 2\ndef test_g(): 1")
    with Path("compat.toml").open("a") as matrix:
        matrix.write('[[known]]\ncheck = "*test_f"\nreason = "off by one"')
    publish(index, "lib", {"1.0": "def f(): return 1", "2.0": "from os import abort as f"})
    code, answer = bump("--no-blame")
    new_way = answer["regressions"][0]["cells"][0]["new_way"]
    assert (code, new_way) == (1, "was mismatch, and is now error (SIGABRT)")
