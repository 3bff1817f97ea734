"""Which pins a bump moves, and to which releases."""

from pathlib import Path

import pytest

from compat.bump import moves
from compat.index.listing import Index
from compat.matrix.loading import load
from compat.trials.search import Move
from tests.support.toy_stack import publish


@pytest.mark.parametrize(
    ("text", "pre", "expected"),
    [
        ('lib = ["1.0", "1.1"]', False, [Move("lib", "1.1", "2.0")]),
        ('lib = "1.0"', True, [Move("lib", "1.0", "3.0rc1")]),
        ('lib = ["1.0", "latest"]', False, [Move("lib", "1.0", "2.0")]),
        ('lib = ["1.0", ">=1"]', False, [Move("lib", "1.0", "2.0")]),
        ('lib = ["2.0", "latest"]', False, []),
        ('lib = ["1.0", "<2"]', False, [Move("lib", "1.0", "2.0")]),
        ('lib = "1.0"\n[[exclude]]\npackages.lib = ">=2"', False, [Move("lib", "1.0", "1.1")]),
        ('built = "1.0"', False, [Move("built", "1.0", "1.1")]),
    ],
)
def test_the_highest_pin_moves_to_the_newest_suitable_release(index, text, pre, expected):
    publish(index, "lib", dict.fromkeys(["1.0", "1.1", "2.0", "3.0rc1"], ""))
    publish(index, "built", dict.fromkeys(["1.0+cpu", "1.1+cpu", "1.2"], ""))
    index.add("lib", "2.1", yanked=True)
    Path("compat.toml").write_text(f"[packages]\n{text}")
    matrix = load(None)
    assert list(moves.available(matrix, Index(matrix.sources), (), print, pre=pre)) == expected
