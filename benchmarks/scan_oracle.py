"""Runs beside a real transformers, and says whether each import or finding on stdin really fails.

`scan_accuracy.py` starts this script. Its input is a JSON list of rows. A row is either a finding
of `compat scan --json`, or has an import statement under "code". The last line of its output is a
JSON list with "fails", "works" or "untestable" for each row.
"""

import contextlib
import importlib
import inspect
import json
import re
import sys
from typing import Any

Row = dict[str, Any]


def load(symbol: str) -> Any:
    """Return the object with this dotted name, importing submodules on the way."""
    parts = symbol.split(".")
    found = importlib.import_module(parts[0])
    for length, name in enumerate(parts[1:], start=2):
        if inspect.ismodule(found) and not hasattr(found, name):
            found = importlib.import_module(".".join(parts[:length]))
        else:
            found = getattr(found, name)
    return found


def inherited_source(cls: Any) -> str:
    """Return the source of a class and of its ancestors in transformers."""
    ancestors = (base for base in inspect.getmro(cls) if base.__module__.startswith("transformers"))
    return "\n".join(map(inspect.getsource, ancestors))


def fails(row: Row) -> bool | None:
    """Say whether a row fails; None if that cannot be tested. A missing name may also raise."""
    if "code" in row:
        exec(row["code"], {})
        return False
    hint = row["hint"] or ""
    if "the library" in hint:
        return override_fails(row["symbol"], row["argument"], hint)
    if row["kind"] == "call":
        return call_fails(row["symbol"], row["argument"], hint)
    return name_is_missing(row["symbol"])


def override_fails(symbol: str, argument: str | None, hint: str) -> bool | None:
    """Say whether the library passes an argument. No call can be made, so its source must tell."""
    if not argument:
        return None
    owner = load(symbol.rpartition(".")[0])
    source = inspect.getsource(owner) + inherited_source(owner)
    return bool(re.search(rf"\b{argument}\b", source)) if "passes" in hint else None


def call_fails(symbol: str, argument: str | None, hint: str) -> bool:
    """Say whether the real signature refuses a call in the way that the hint claims."""
    parameters = inspect.signature(load(symbol)).parameters
    if not argument:
        limit = sum(name != "self" for name in parameters)
        return f"at most {limit} " in hint
    if "requires" in hint:
        return parameters[argument].default is inspect.Parameter.empty
    kinds = {parameter.kind for parameter in parameters.values()}
    return argument not in parameters and inspect.Parameter.VAR_KEYWORD not in kinds


def name_is_missing(symbol: str) -> bool:
    """Say whether a class and its instances lack a member. Any other missing name raises."""
    owner_symbol, _, name = symbol.rpartition(".")
    if owner_symbol and inspect.isclass(owner := load(owner_symbol)):
        set_on_instances = rf"self\.{name}\b[^=\n(]*=[^=]|register_buffer\(\s*.{name}\b"
        return not hasattr(owner, name) and not re.search(set_on_instances, inherited_source(owner))
    load(symbol)
    return False


def outcome(row: Row) -> str:
    """Return "fails", "works" or "untestable"."""
    try:
        return {True: "fails", False: "works", None: "untestable"}[fails(row)]
    except Exception as error:
        return "fails" if blames_transformers(error) else "untestable"


def blames_transformers(error: Exception) -> bool:
    """Say whether an error is about a name that transformers lacks, and not an absent package."""
    while isinstance(error.__cause__, Exception):  # a lazy import wraps the real error
        error = error.__cause__
    if not isinstance(error, AttributeError | ImportError):
        return False
    return "transformers" in str(error) and "requires the" not in str(error)


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        outcomes = [outcome(row) for row in json.load(sys.stdin)]
    print(json.dumps(outcomes))
