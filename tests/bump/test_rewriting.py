"""Writing a bump's moves into the user's matrix file."""

from pathlib import Path

import pytest

from compat.bump.rewriting import MatrixFile
from compat.errors import InputError, UnavailableError
from compat.matrix.loading import load
from compat.trials.search import Move


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff# 1.0\r\n[packages]\r\nMy_Lib = [\r\n  "0.9",  # old\r\n  "{}",  # new\r\n]\r\n',
        "packages = {{ my-lib = '=={}', b = '1.0' }} # why\n",
        'packages.my-lib = "{}"  # why\npackages.b = "1.0"',
        '[packages]\nmy-lib = ["0.1.0", "{0}", "=={0}"]\n[[known]]\nreason = "1.0"\n# old\n'
        '[[exclude]]\npackages.my-lib = "<0.5"\n# ticket\n[[known]]\nreason = "b"',
    ],
)
def test_writing_changes_the_version_and_no_other_byte(text):
    Path("compat.toml").write_bytes(text.format("1.0").encode())
    MatrixFile(load(None)).write([Move("my-lib", "1.0", "2.0")])
    assert Path("compat.toml").read_bytes() == text.format("2.0").encode()


@pytest.fixture
def path():
    Path("compat.toml").write_text('[packages]\nlib = "1.0"\n')
    return Path("compat.toml")


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o775])
def test_the_file_keeps_its_mode(path, mode):
    path.chmod(mode)
    MatrixFile(load(None)).write([Move("lib", "1.0", "2.0")])
    assert ('"2.0"' in path.read_text(), path.stat().st_mode & 0o777) == (True, mode)


def test_a_comment_added_during_the_sweep_stays(path):
    file = MatrixFile(load(None))
    path.write_text(f"# mine\n{path.read_text()}")
    file.write([Move("lib", "1.0", "2.0")])
    assert path.read_text() == '# mine\n[packages]\nlib = "2.0"\n'


@pytest.mark.parametrize("edit", ['[packages]\nlib = "1.0"\nnew = "3"', "[packages", ""])
def test_a_matrix_that_changed_during_the_sweep_is_not_written(path, edit):
    file = MatrixFile(load(None))
    path.write_text(edit)
    with pytest.raises(UnavailableError, match="edited during the sweep"):
        file.write([Move("lib", "1.0", "2.0")])
    assert path.read_text() == edit


def test_a_pin_that_cannot_be_replaced_is_refused_before_the_sweep(path):
    path.write_text('[packages]\nlib = "1\\u002e0"')
    with pytest.raises(InputError, match="without escapes"):
        MatrixFile(load(None)).require_writable([Move("lib", "1.0", "2.0")])
