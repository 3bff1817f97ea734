"""No secret reaches anything that a command writes or prints. All the tokens here are made up."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import toy_stack
from tests.support.browsing import unpacked
from tests.support.real_stack import ROOT
from tests.support.sample_results import cell, write_old

VARIABLES = {
    "HF_TOKEN": "FAKEa1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8",
    "GH_PAT": "FAKEz9Y8x7W6v5U4t3S2",
}
SETTING = "FAKEs5E6t7T8i9N0g1Q2"
PASSWORD = "FAKEp4A5s6S7w8O9r0D1"
TOKEN = "hf_FAKEh1A2r3D4c5O6d7E8d9X0"
TESTS = """
import os, pytest
from pathlib import Path
os.environ["LATE_TOKEN"] = Path("late.txt").read_text()  # as a .env file would

@pytest.mark.parametrize("token", [os.environ[name] for name in ("HF_TOKEN", "GH_PAT")])
def test_token(token): assert token == ""
@pytest.mark.parametrize("place", [os.getcwd() + "/x", os.path.expanduser("~/x"), "~/x"])
def test_place(place): raise OSError(place)
@pytest.mark.parametrize("url", [os.environ["PIP_INDEX_URL"], "https://hub.example/a"])
def test_url(url): pass
def test_setting(): raise OSError(os.environ["SERVICE"])
def test_late(): assert os.environ["LATE_TOKEN"] == ""
def test_type(): raise type(os.environ["HF_TOKEN"], (Exception,), {})
def test_option(request): raise OSError(request.config.getoption("api_key"))
def test_deleted(monkeypatch):
    token = os.environ["GH_PAT"]
    monkeypatch.delenv("GH_PAT")
    raise OSError(token)
def test_skip(): pytest.skip(os.environ["HF_TOKEN"])
"""
KNOWN = """
[[known]]
check = "*test_setting"
status = "error"
detail = "OSError: FAKEs5*"
reason = "by a part of a secret"

[[known]]
check = "*test_place[[]/*/ada/x]"
status = "error"
detail = "*/ada/x"
reason = "by a part of the home folder"
"""


@pytest.fixture
def run(compat, index, tmp_path, monkeypatch):
    home = tmp_path / "ada"
    (home / "project").mkdir(parents=True)
    monkeypatch.chdir(home / "project")
    toy_stack.project(index, 'torch = "2.0"', TESTS)
    Path("t/conftest.py").write_text("def pytest_addoption(parser): parser.addoption('--api-key')")
    Path("late.txt").write_text("FAKEl1A2t3E4r5O6n7Z8")
    with Path("compat.toml").open("a") as matrix:
        matrix.write('pytest_args = ["--api-key=FAKEo1P2t3I4o5N6"]\n')
        matrix.write(f'env = {{ SERVICE = "{SETTING}" }}\n{KNOWN}')
    address = index.url.replace("://", f"://reader:{PASSWORD}@")
    variables = {**toy_stack.HOST, **VARIABLES, "HOME": home, "PIP_INDEX_URL": address}
    return lambda *arguments: compat(*arguments, **variables)


def cells(folder="compat-results"):
    return json.loads(Path(folder, "results.json").read_text())["cells"]


def test_a_sweep_leaves_no_secret_and_its_ids_still_select_their_tests(run, tmp_path):
    printed = [run("run"), run("plan", "--out", "compat-results/plan.json")]
    printed += [run("report", "compat-results", "--format", form) for form in ("markdown", "junit")]
    files = [*Path("compat-results").rglob("*.*"), *tmp_path.glob("cache/**/journal.jsonl")]
    assert {".log", ".jsonl", ".html", ".xml", ".md"} <= {file.suffix for file in files}
    texts = {str(file): unpacked(file.read_text()) for file in files}
    texts["printed"] = "".join(result.stdout + result.stderr for result in printed)
    private = ("FAKE", VARIABLES["HF_TOKEN"][-8:], str(tmp_path / "ada"))
    assert [(name, part) for name in texts for part in private if part in texts[name]] == []

    known = {found["check"].partition("::")[2]: found["known"] for found in cells()}
    assert len(known) == 13
    assert known["test_setting"] == "by a part of a secret"
    assert known["test_place[<home>/x]"] == "by a part of the home folder"
    assert {"test_place[<project>/x]", "test_url[https://hub.example/a]"} < set(known)

    published = "t/test_it.py::test_token[<GH_PAT>]"
    as_in_pytest = f"t/test_it.py::test_token[{VARIABLES['HF_TOKEN']}]"
    run("run", "--out", "again", "--test", published, "--test", as_in_pytest)
    assert [found["check"][-10:] for found in cells("again")] == ["HF_TOKEN>]", "[<GH_PAT>]"]


def test_the_log_of_a_bisected_command_has_no_secret(run, index, tmp_path):
    toy_stack.publish(index, "lib", {"1.0": "", "2.0": "raise OSError"})
    script = "import os; print(os.environ['HF_TOKEN'], os.environ['HOME']); import lib"
    run("bisect", "lib", "--good", "1.0", "--bad", "2.0", "--", "python", "-c", script)
    logs = [log.read_text() for log in Path().rglob("lib-*.log")]
    assert [log.splitlines()[0] for log in logs] == ["<secret> ~"] * 2


def test_a_saved_plan_names_a_checkpoint_without_the_home_folder(run, index, tmp_path):
    toy_stack.publish(index, "accelerate", {"1.0": ""})
    folder = shutil.copytree(ROOT / "compat_harness/checkpoints/llama", tmp_path / "ada/mine")
    run("plan", "--family", folder, "--out", "plan.json")
    assert json.loads(Path("plan.json").read_text())["overrides"] == {"families": ["~/mine"]}
    run("run", "--plan", "plan.json")
    assert "~/mine" in {found["family"] for found in cells()}


def test_reports_of_earlier_results_have_no_token(compat):
    write_old("before.json", cell("pass", check=f"t.py::test[{TOKEN}]"))
    leaky = cell("error", check=f"t.py::test[{TOKEN}]", detail=TOKEN, traceback=TOKEN)
    write_old("after.json", leaky)
    compat("report", "after.json")
    gate = compat("gate", "before.json", "after.json", "--format", "github")
    assert gate.returncode == 1
    assert "FAKE" not in gate.stdout + unpacked(Path("index.html").read_text())


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_explain_does_not_quote_a_secret(compat, options):
    log = f"Traceback (most recent call last):\nOSError: {TOKEN} in /home/ada/x was refused\n"
    answer = compat("explain", "-", *options, stdin=log, HOME="/home/ada").stdout
    assert "<secret> in ~/x was refused" in answer


def test_an_error_message_does_not_quote_a_password(compat):
    result = compat("plan", "--with", f"lib https://reader:{PASSWORD}@git.example/lib")
    assert (result.returncode, "reader:<secret>@" in result.stderr) == (2, True)
