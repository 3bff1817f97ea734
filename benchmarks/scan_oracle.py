"""Runs beside a real transformers: says whether each import or finding on stdin really fails."""

import contextlib
import importlib
import inspect
import json
import re
import sys
from typing import Any


def load(symbol: str) -> Any:
    parts = symbol.split(".")
    found = importlib.import_module(parts[0])
    for length, name in enumerate(parts[1:], 2):
        if inspect.ismodule(found) and not hasattr(found, name):
            found = importlib.import_module(".".join(parts[:length]))
        else:
            found = getattr(found, name)
    return found


def sources(owner: Any) -> str:
    own = (each for each in inspect.getmro(owner) if each.__module__.startswith("transformers"))
    return "\n".join(map(inspect.getsource, own))


def fails(row: dict[str, Any]) -> bool | None:
    if "code" in row:
        exec(row["code"], {})
        return False
    owner, _, name = row["symbol"].rpartition(".")
    argument, hint = row["argument"], row["hint"] or ""
    if "the library" in hint:
        # No call can be made for real, so the real classes' source has to show the argument.
        passed = argument and re.search(
            rf"\b{argument}\b", inspect.getsource(load(owner)) + sources(load(owner))
        )
        return bool(passed) if "passes" in hint and argument else None
    if row["kind"] == "call":
        parameters = inspect.signature(load(row["symbol"])).parameters
        if "requires" in hint:
            return parameters[argument].default is inspect.Parameter.empty
        if not argument:
            named = [each for each in parameters if each != "self"]
            return f"at most {len(named)} " in hint
        return argument not in parameters and all(
            p.kind != p.VAR_KEYWORD for p in parameters.values()
        )
    if owner and inspect.isclass(holder := load(owner)):
        on_instances = rf"self\.{name}\b[^=\n(]*=[^=]|register_buffer\(\s*.{name}\b"
        return not hasattr(holder, name) and not re.search(on_instances, sources(holder))
    load(row["symbol"])
    return False


def outcome(row: dict[str, Any]) -> str:
    try:
        return {True: "fails", False: "works", None: "untestable"}[fails(row)]
    except Exception as error:
        while error.__cause__ is not None and isinstance(error.__cause__, Exception):
            error = error.__cause__
        is_absent = isinstance(error, AttributeError | ImportError) and "transformers" in str(error)
        return "fails" if is_absent and "requires the" not in str(error) else "untestable"


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        outcomes = [outcome(row) for row in json.load(sys.stdin)]
    print(json.dumps(outcomes))
