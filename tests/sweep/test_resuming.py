"""`--resume` keeps an outcome only while it still holds."""

import json
import shutil
from pathlib import Path

import pytest

from compat.sweep.workspace import Description, Workspace
from compat_harness.cells import Case, Outcome, Status
from compat_harness.models.families import built_in
from tests.support import toy_stack
from tests.support.local_index import write_wheel
from tests.support.toy_stack import HOST, statuses

TEST = """
import lib, helper
from pathlib import Path
def test_it():
    assert lib.OK and helper.OK
    assert Path("t/expected.txt").read_text() == Path("settings.json").read_text() == "1"
"""
DAMAGE = [b"\0" * 50, b'{"case": {"fam', b"[1]", b"{}", b'{"stack": 1}', b'{"collected": 1}']


def build_lib(source):
    return write_wheel(Path("dist").absolute(), "lib", "1.0", source=source)


@pytest.fixture
def project(index, monkeypatch):
    toy_stack.project(index, 'lib = "1.0"', TEST)
    build_lib("OK = 1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path("dist").absolute()))
    files = {"t/expected.txt": "1", "settings.json": "1", "helper.py": "OK = 1", "conftest.py": ""}
    for name, text in files.items():
        Path(name).write_text(text)


def resumed(compat):
    result = compat("run", "--resume", **HOST)
    return [row[-1] for row in statuses("compat-results")], result.stdout + result.stderr


@pytest.mark.parametrize(
    "change",
    [
        lambda: build_lib("OK = 0"),
        lambda: Path("t/expected.txt").write_text("2"),
        lambda: Path("settings.json").write_text("2"),
        lambda: Path("helper.py").write_text("OK = False"),
    ],
)
def test_what_a_test_reads_is_tested_anew(compat, project, change):
    assert resumed(compat)[0] == ["pass"]
    change()
    found, said = resumed(compat)
    assert (found, "changed" in said) == (["mismatch"], True)


def test_a_wheel_that_is_installed_by_its_address_is_tested_anew(compat, project):
    wheel = write_wheel(Path("other").absolute(), "mine", "1.0", source="")
    with Path("compat.toml").open("a") as file:
        file.write(f"install = {json.dumps([f'mine @ {wheel.as_uri()}'])}\n")
    Path("t/test_it.py").write_text("import mine\ndef test_it(): assert not hasattr(mine, 'BUG')")
    assert resumed(compat)[0] == ["pass"]
    write_wheel(wheel.parent, "mine", "1.0", source="BUG = 1")
    assert resumed(compat)[0] == ["mismatch"]


def test_changed_weights_are_not_resumed(compat, project):
    shutil.copytree(built_in("llama", Path()).folder, "weights")
    arguments = ["run", "--resume", "--family=weights", "--check=forward"]
    compat(*arguments, **HOST)
    weights = Path("weights/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"edit")
    refused = compat(*arguments, **HOST)
    assert (refused.returncode, "changed" in refused.stderr) == (2, True)


def test_each_damaged_progress_file_is_named_and_rebuilt(compat, project):
    build_lib("OK = 0")
    assert resumed(compat)[0] == ["mismatch"]
    names = ["facts.json", "journal.jsonl", "closed", "sweep.json", "data.json"]
    for name, damage in zip(names, [DAMAGE[0], b"", DAMAGE[1], b'{"a": "b"}', b"[1]"], strict=True):
        [file] = Path("cache/compat-progress").rglob(name)
        file.write_bytes(damage)
        found, said = resumed(compat)
        assert found == ["mismatch"]
        assert "damaged" in said or "Nothing to resume" in said


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("closed", [True, False])
def test_a_line_that_is_lost_from_a_journal_is_seen(tmp_path, damage, closed):
    workspace, case = Workspace(tmp_path), Case.of_plain_test("test_it")
    workspace.describe(Description(python="3.11.0"))
    workspace.journal.collected([case, Case.of_plain_test("test_that_is_yet_to_run")])
    workspace.journal.finish(case, Outcome(Status.PASS, ""))
    if closed:
        workspace.close()
    assert not workspace.is_damaged()
    last_line = workspace.journal.path.read_bytes().splitlines()[-1]
    workspace.journal.path.write_bytes(b"\n" + damage + b"\n" + last_line)
    assert workspace.is_damaged()
