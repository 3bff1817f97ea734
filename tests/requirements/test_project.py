"""Every command reads the same range from a project's files."""

import json
from pathlib import Path

import pytest

from compat.errors import InputError
from compat.matrix import loading
from compat.requirements import reading
from compat.requirements.project import ProjectFolder
from compat.requirements.target import Target

RANGE = ">=4.40,<4.45"
LINE = f"transformers{RANGE}"
PROJECTS = {
    "-r": {"requirements.txt": "-r base.in", "base.in": LINE},
    "-c": {"requirements.txt": "-c limits.txt\ntransformers", "limits.txt": LINE},
    "two entries": {"requirements.txt": "transformers>=4.40\ntransformers<4.45"},
    "poetry": {"pyproject.toml": '[tool.poetry.dependencies]\ntransformers = ">=4.40 <4.45"'},
    "poetry, newest first": {
        "pyproject.toml": '[tool.poetry.dependencies]\ntransformers = ">=4.40 <4.45 || ^3.1"'
    },
    "setup.cfg": {"setup.cfg": f"[options]\ninstall_requires =\n  {LINE}  # why"},
    "setup.py": {"setup.py": f"NEEDS = ['{LINE}']\nsetup(install_requires=NEEDS + ['numpy'])"},
    "setup.py, with a table": {
        "setup.py": f"deps = table(['{LINE}'])\nsetup(install_requires=[deps['transformers']])"
    },
    "setup.py before requirements": {
        "setup.py": f"setup(install_requires=['{LINE}'], extras_require={{'a': ['transformers']}})",
        "requirements.txt": "transformers>=4",
    },
}


@pytest.fixture(params=PROJECTS)
def main_file(request, index):
    for version in ("4.39.0", "4.40.0", "4.44.2", "4.45.0"):
        index.add("transformers", version)
    index.add("numpy", "2.0")
    for name, text in PROJECTS[request.param].items():
        Path(name).write_text(text)
    return next(iter(PROJECTS[request.param]))


def test_scan_init_run_bump_and_the_doctor_agree(compat, main_file):
    Path("app.py").write_text("import transformers")
    assert json.loads(compat("scan", "app.py", "--json").stdout)["declared"] == RANGE

    assert compat("init").returncode == 0
    matrix = loading.load(None)  # as `run` and `bump` do
    assert matrix.settings.packages["transformers"] == ("minimum", "maximum")
    assert matrix.files.declared_range("transformers") == RANGE

    answer = json.loads(compat("doctor", "--from", main_file, "--gpu", "t4", "--json").stdout)
    assert answer["machine"]["packages"]["transformers"] == "4.44.2"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("environment.yml", "dependencies:\n- conda-forge::transformers=4.40", "==4.40.*"),
        ("environment.yml", f"dependencies:\n- pip:\n  - '{LINE}'  # why", RANGE),
        ("a-1.dist-info/METADATA", f"Name: a\nRequires-Dist: {LINE}; extra == 'hf'\n", RANGE),
        ("requirements/gpu.txt", LINE, RANGE),
    ],
)
def test_other_files_count_where_no_main_one_names_the_package(name, text, expected):
    Path("requirements-docs.txt").write_text("not a requirement")
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    declaration = ProjectFolder(Path(), Target.here()).declaring("transformers")
    assert declaration.range_of("transformers") == expected


def test_scan_names_a_file_that_it_cannot_read(compat, index):
    index.add("transformers", "4.40.0")
    Path("requirements.txt").write_text("transformers = 4.40")
    Path("app.py").write_text("import transformers")
    assert "Not read: requirements.txt: line 1" in compat("scan", ".").stdout


def test_a_group_is_included_under_any_spelling_and_must_exist():
    file = Path("pyproject.toml")
    file.write_text(
        '[dependency-groups]\nTest_Group = ["a"]\ndev = [{include-group = "test-group"}]'
    )
    assert [entry.name for entry in reading.read(file, Target.here(), ["dev"]).installed] == ["a"]
    file.write_text('[dependency-groups]\ndev = [{include-group = "absent"}]')
    with pytest.raises(InputError, match="absent"):
        reading.read(file, Target.here())
