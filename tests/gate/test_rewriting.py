"""Writing a bump's moves into the user's matrix file."""

from pathlib import Path

import pytest

from compat.gate.moves import Move
from compat.gate.rewriting import write_moves
from compat.matrix.loading import load


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff# 1.0\r\n[packages]\r\nMy_Lib = [\r\n  "0.9",  # old\r\n  "{}",  # new\r\n]\r\n',
        "packages = {{ my-lib = '=={}', b = '1.0' }} # why\n",
        'packages.my-lib = "{}"  # why\npackages.b = "1.0"',
    ],
)
def test_writing_changes_the_version_and_no_other_byte(text):
    Path("compat.toml").write_bytes(text.format("1.0").encode())
    write_moves(load(None), [Move("my-lib", "1.0", "2.0")])
    assert Path("compat.toml").read_bytes() == text.format("2.0").encode()
