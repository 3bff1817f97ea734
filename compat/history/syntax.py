"""Small questions about Python syntax trees."""

import ast
import warnings
from collections.abc import Iterator

from compat.history.model import Call

Function = ast.FunctionDef | ast.AsyncFunctionDef
UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


def parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def chain(node: ast.AST) -> list[str]:
    """The names of `a.b.c`; empty for any other expression."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return [node.id, *reversed(names)] if isinstance(node, ast.Name) else []


def last_name(node: ast.AST) -> str:
    """`b` of `a.b`, `a.b()` or `a.b[...]`."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def text_of(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def strings(node: ast.AST) -> list[str]:
    return [text for each in ast.walk(node) if (text := text_of(each)) is not None]


def names(node: ast.AST) -> set[str]:
    """Of variables and attributes alike."""
    return {last_name(e) for e in ast.walk(node) if isinstance(e, ast.Name | ast.Attribute)}


def bound_by(target: ast.AST) -> list[str]:
    found = (each for each in ast.walk(target) if isinstance(each, ast.Name))
    return [each.id for each in found if isinstance(each.ctx, ast.Store)]


def targets(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Assign):
        return node.targets
    return [node.target] if isinstance(node, ast.AnnAssign | ast.AugAssign) and node.value else []


def call_of(node: ast.Call) -> Call:
    plain = [each for each in node.args if not isinstance(each, ast.Starred)]
    keywords = tuple(each.arg for each in node.keywords if each.arg)
    return Call(len(plain), keywords, len(plain) + len(keywords) < len(node.args + node.keywords))


def is_type_checking(test: ast.AST) -> bool:
    return chain(test)[-1:] == ["TYPE_CHECKING"]


def statements(body: list[ast.stmt], *, branch: bool = False) -> Iterator[tuple[ast.stmt, bool]]:
    """Those that run in one scope, each with whether it is in a branch."""
    for node in body:
        yield node, branch
        if isinstance(node, ast.If) and is_type_checking(node.test):
            yield from statements(node.orelse, branch=branch)
        elif not isinstance(node, Function | ast.ClassDef):
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for block in ("body", "orelse", "finalbody"):
                    yield from statements(getattr(part, block, []), branch=True)


def imported_module(node: ast.ImportFrom, package: str) -> str:
    """`package` is the one that the importing module lies in."""
    parents = package.split(".")
    start = parents[: max(len(parents) - node.level + 1, 0)] if node.level else []
    return ".".join(filter(None, [*start, node.module]))


def bindings(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, and its target."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, f"{imported_module(node, package)}:{alias.name}"
        elif alias.asname:
            yield alias.asname, f"{alias.name}:"
        else:
            top = alias.name.partition(".")[0]
            yield top, f"{top}:"
