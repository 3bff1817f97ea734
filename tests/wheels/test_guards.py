"""`scan` and `explain` agree on what protects an import."""

import json
from pathlib import Path

import pytest

from compat.explain.reliance import Reliance

IMPORT = "    from lib import gone\n"


@pytest.mark.parametrize(
    ("source", "is_guarded"),
    [
        (f"try:\n{IMPORT}except ImportError:\n    raise RuntimeError", False),
        (f"try:\n{IMPORT}except ImportError:\n    gone = None", True),
        (f"try:\n{IMPORT}except TypeError:\n    gone = None", False),
        (f"if args.do_conversion:\n{IMPORT}", False),
        (f"with suppress(ImportError):\n{IMPORT}", True),
        (f"if is_lib_greater_or_equal('2'):\n{IMPORT}", True),
        (f"import lib\nNEW = lib.__version__ < '2'\nif NEW:\n{IMPORT}", True),
    ],
)
def test_both_commands_see_the_same_guards(compat, index, source, is_guarded):
    index.add("lib", "1.0", source="gone = 1")
    index.add("lib", "2.0")
    Path("app.py").write_text(source)
    scan = json.loads(compat("scan", "app.py", "--package", "lib", "--json").stdout)
    assert bool(scan["findings"]) != is_guarded
    assert Reliance("lib", "gone", "lib").is_in(source.encode()) != is_guarded
