"""`compat bisect`, through real environments of small packages."""

import json
from pathlib import Path

import pytest

from tests.support.toy_stack import HOST, project, publish


@pytest.fixture
def bisect(index, compat):
    publish(
        index, "lib", {"1.0": "f=g=1", "1.0.1": "f=g=1", "1.0.2": "g=1", "1.1": "g=1", "2.0": ""}
    )
    index.add("lib", "1.2", requires=["absent"])

    def run(good, bad, *arguments):
        return compat("bisect", "lib", "--good", good, "--bad", bad, *arguments, **HOST)

    return run


def test_a_command_finds_a_patch_release(bisect):
    result = bisect("1.0", "2.0", "--json", "--", "python", "-c", "from lib import f")
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["last_good"], answer["first_bad"]) == (0, "1.0.1", "1.0.2")


def test_a_release_that_cannot_be_installed_leaves_a_range(bisect):
    result = bisect("1.0", "2.0", "--", "python", "-c", "from lib import g")
    assert result.returncode == 3
    assert result.stdout.startswith("The first bad release of lib is one of 1.2 or 2.0;")


@pytest.mark.parametrize(
    ("good", "bad", "code", "message"),
    [
        ("1.1", "2.0", 2, "--good 1.1: the command fails there"),
        ("1.0", "1.0.1", 2, "--bad 1.0.1: the command succeeds there"),
        ("1.0", "9.9", 3, "lib 9.9 cannot be tested"),
        ("2.0", "1.0", 2, "must be older"),
        ("one", "1.0", 2, "exact versions"),
    ],
)
def test_both_ends_are_verified(bisect, good, bad, code, message):
    result = bisect(good, bad, "--", "python", "-c", "from lib import f")
    assert (result.returncode, message in result.stderr) == (code, True)


def test_a_projects_test_is_followed_even_where_its_file_cannot_be_imported(index, bisect):
    project(index, "", "from lib import g\nimport lib\ndef test_f(): lib.f")
    result = bisect("1.0", "2.0", "--test", "t/test_it.py::test_f")
    assert result.stdout.startswith("lib 1.0.2 is the first bad release;")


def test_a_known_entry_does_not_hide_the_failure_that_is_followed(index, bisect):
    project(index, "", "import lib\ndef test_f(): lib.f")
    with Path("compat.toml").open("a") as matrix:
        matrix.write('[[known]]\ncheck = "*test_f"\nstatus = "error"\nreason = "f is gone"\n')
    result = bisect("1.0.1", "1.0.2", "--test", "t/test_it.py::test_f")
    assert result.stdout.startswith("lib 1.0.2 is the first bad release;")
