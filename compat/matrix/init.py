"""Writes the files with which a user starts: a matrix and, for a Python project, a first test."""

from pathlib import Path

from compat.errors import InputError
from compat.matrix.from_project import CurrentProject
from compat.matrix.loading import LOCAL_FILE

_STARTER_MATRIX = Path(__file__).with_name("starter.toml")
_STARTER_TEST = Path(__file__).with_name("starter_test.py.txt")
_PROJECT_MARKERS = ("pyproject.toml", "setup.py")
_TESTS_FOLDER = Path("tests/compat")
_PROJECT_TABLE = f"""
# Your own code. It is installed into every environment, and its tests become cells.
[project]
install = ["."]
tests = ["{_TESTS_FOLDER.as_posix()}"]
"""


def write_starter_files() -> list[Path]:
    """Write the starter files in the current folder, and return them. None is overwritten."""
    matrix, test = Path(LOCAL_FILE), _TESTS_FOLDER / "test_compat.py"
    needs_test = any(Path(name).is_file() for name in _PROJECT_MARKERS)
    text = _STARTER_MATRIX.read_text(encoding="utf-8")
    if needs_test:
        text += _PROJECT_TABLE
    project = CurrentProject()
    if not matrix.exists() and project.uses_transformers:
        text = project.matrix_text(project.test_files or [_TESTS_FOLDER])
        needs_test = not project.test_files  # one that has tests needs no first one
    try:
        with matrix.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{matrix}: already exists, and was left as it is") from None

    if not needs_test or test.exists():
        return [matrix]
    test.parent.mkdir(parents=True, exist_ok=True)
    test.write_bytes(_STARTER_TEST.read_bytes())
    return [matrix, test]
