"""The ways in which a module gives names that it does not plainly define."""

import ast
import re
from collections.abc import Iterator, Sequence

from compat.history import syntax
from compat.history.syntax import chain, last_name, text_of

_TABLES = ("_import_structure", "_SUBMOD_ATTRS")  # transformers and its kin; huggingface_hub


def stand_in(node: ast.stmt) -> ast.Call | None:
    """The call in `sys.modules[__name__] = _LazyModule(...)`."""
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
        target = node.targets[0]
        if _is_module_entry(target) and "__name__" in syntax.names(target):
            return node.value
    return None


def _is_module_entry(node: ast.AST) -> bool:
    return isinstance(node, ast.Subscript) and chain(node.value) == ["sys", "modules"]


def structure(body: Sequence[ast.stmt], module: str) -> dict[str, str]:
    """The names in a table of lazy imports, and their targets."""
    found: dict[str, str] = {}
    for key, listed in (entry for node in body for entry in _entries(node)):
        # Without a back end, placeholders take the same names.
        if key and "dummy" not in key:
            found.update({name: f"{module}.{key}:{name}" for name in syntax.strings(listed)})
    return found


def _entries(node: ast.stmt) -> Iterator[tuple[str | None, ast.expr]]:
    value = getattr(node, "value", None)
    for target in syntax.targets(node):
        if last_name(target) in _TABLES and isinstance(target, ast.Subscript) and value:
            yield text_of(target.slice), value
        elif last_name(target) in _TABLES and isinstance(value, ast.Dict):
            yield from zip(map(text_of, value.keys), value.values, strict=True)
    if isinstance(node, ast.Expr) and isinstance(value, ast.Call) and value.args:
        owner = getattr(value.func, "value", None)
        if owner and last_name(owner) in _TABLES and isinstance(owner, ast.Subscript):
            yield text_of(owner.slice), value.args[0]
        elif owner and last_name(owner) in _TABLES and isinstance(table := value.args[0], ast.Dict):
            yield from zip(map(text_of, table.keys), table.values, strict=True)


def served_by(fallback: syntax.Function, body: Sequence[ast.stmt]) -> list[str] | None:
    """The names that a module's `__getattr__` serves; None unless it plainly lists them."""
    tables = {
        name: node.value
        for node in body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for name in syntax.bound_by(node)
    }
    *steps, last = fallback.body
    served: list[str] = []
    for step in steps:
        while isinstance(step, ast.If):
            test = step.test
            if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq | ast.In)):
                return None
            choices = tables.get(last_name(test.comparators[0]), test.comparators[0])
            if not isinstance(choices, ast.Constant | ast.Dict | ast.Set | ast.List | ast.Tuple):
                return None
            served += syntax.strings(choices)
            step = step.orelse[0] if step.orelse else ast.Pass()
        if any(isinstance(each, ast.Return) for each in ast.walk(step)):
            return None
    return served if isinstance(last, ast.Raise) else None


def writes_globals(node: ast.stmt) -> bool:
    """Whether a statement may define names that cannot be read from it."""
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript):
        return last_name(node.targets[0]) in ("globals", "locals", "vars")
    if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
        return False
    verb, names = last_name(node.value), syntax.names(node.value)
    return (
        verb == "exec"
        or (verb == "update" and not names.isdisjoint({"globals", "locals", "vars"}))
        or (verb == "setattr" and "__name__" in names)
    )


def module_aliases(body: Sequence[ast.stmt], module: str) -> tuple[dict[str, str], set[str]]:
    """Of a package that registers modules with no file: those that it names, and name endings."""
    nodes = [each for node in body if not isinstance(node, ast.If) for each in ast.walk(node)]
    entries = (n for n in nodes if _is_module_entry(n) and "__name__" not in syntax.names(n))
    if not any(entries) and not any(last_name(node) == "meta_path" for node in nodes):
        return {}, set()
    pairs: list[tuple[ast.expr | None, ast.expr]] = []
    suffixes = set()
    for node in nodes:
        if isinstance(node, ast.Dict):
            pairs += zip(node.keys, node.values, strict=True)
        elif isinstance(node, ast.Call) and len(node.args) == 2 and "alias" in last_name(node):
            pairs.append((node.args[0], node.args[1]))
        elif isinstance(node, ast.JoinedStr) and node.values:
            suffixes.update(re.findall(r"(?:^|\))(_[a-z]+)$", text_of(node.values[-1]) or ""))
    named = (("".join(syntax.strings(old)).lstrip("."), text_of(new)) for old, new in pairs if old)
    return {f"{module}.{a}": f"{module}.{b.lstrip('.')}" for a, b in named if b}, suffixes
