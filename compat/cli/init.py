"""`compat init`."""

from pathlib import Path

_PROJECT_FILES = ("pyproject.toml", "setup.py")
_TESTS = Path("tests/compat")
_PROJECT_TABLE = f"""
# Your own code. It is installed into every environment, and its tests become cells.
[project]
install = ["."]
tests = ["{_TESTS.as_posix()}"]
"""


def init() -> None:
    """Write a starter compat.toml here and, in a Python project, a starter test."""
    from compat.cli.output import answer
    from compat.errors import InputError
    from compat.matrix.loading import LOCAL_FILE, STARTER

    in_project = any(Path(name).is_file() for name in _PROJECT_FILES)
    try:
        with Path(LOCAL_FILE).open("x", encoding="utf-8") as file:
            file.write(STARTER.read_text(encoding="utf-8") + _PROJECT_TABLE * in_project)
    except FileExistsError:
        raise InputError(f"{LOCAL_FILE}: already exists, and was left as it is") from None
    answer(f"Wrote {LOCAL_FILE}.")
    test = _TESTS / "test_compat.py"
    if in_project and not test.exists():
        test.parent.mkdir(parents=True, exist_ok=True)
        test.write_bytes(STARTER.with_name("starter_test.py.txt").read_bytes())
        answer(f"Wrote {test}.")
    answer("`compat plan` shows what it covers; `compat run` runs it.")
