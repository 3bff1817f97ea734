"""Answers small questions about Python syntax trees."""

import ast
import threading
import warnings
from collections.abc import Iterator

from compat.wheels.model import Call

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom
# What parsing or walking a file can raise: bad syntax, a null byte, or very deep nesting.
UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
# Neither the parser of Python 3.11 nor the warning filters can be shared between threads.
_PARSING = threading.Lock()


def parse(source: bytes) -> ast.Module:
    """Parse a file without printing warnings about it, such as those for invalid escapes."""
    with _PARSING, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def dotted_parts(node: ast.AST) -> list[str]:
    """Return `["a", "b", "c"]` for `a.b.c`, and an empty list for any other kind of expression."""
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    if not isinstance(node, ast.Name):
        return []
    return [node.id, *reversed(attributes)]


def target_of(node: ast.AST, module: str) -> str | None:
    """Return the target of a dotted name that is written in `module`, or None if it is not one."""
    parts = dotted_parts(node)
    return f"{module}:{'.'.join(parts)}" if parts else None


def last_name(node: ast.AST) -> str:
    """Return "b" for `b`, `a.b`, `a.b()` or `a.b[...]`, and "" if there is no such name."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def string_value(node: ast.AST | None) -> str | None:
    """Return the text of a string literal, or None for any other node."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return None


def is_none(node: ast.AST) -> bool:
    """Say whether a node is the literal `None`."""
    return isinstance(node, ast.Constant) and node.value is None


def is_type_checking(test: ast.AST) -> bool:
    """Say whether a condition is `TYPE_CHECKING`, which is false whenever the code runs."""
    return dotted_parts(test)[-1:] == ["TYPE_CHECKING"]


def strings_in(tree: ast.AST) -> list[str]:
    """Return every string literal in a tree."""
    return [text for node in ast.walk(tree) if (text := string_value(node)) is not None]


def names_in(tree: ast.AST) -> set[str]:
    """Return the name of every variable and every attribute in a tree."""
    named = (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute))
    return set(map(last_name, named))


def calls_in(tree: ast.AST) -> Iterator[ast.Call]:
    """Yield every call in a tree."""
    return (node for node in ast.walk(tree) if isinstance(node, ast.Call))


def variables_set_in(tree: ast.AST) -> list[str]:
    """Return the variables that a tree stores to, such as "a" and "b" for `a, (b, c.d) = e`."""
    variables = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return [variable.id for variable in variables if isinstance(variable.ctx, ast.Store)]


def assignments(node: ast.AST) -> list[tuple[ast.expr, ast.expr]]:
    """Return each left side of an assignment, with the value. Any other node has none."""
    if isinstance(node, ast.Assign):
        return [(left_side, node.value) for left_side in node.targets]
    if isinstance(node, ast.AnnAssign | ast.AugAssign) and node.value:
        return [(node.target, node.value)]
    return []


def call_of(node: ast.Call) -> Call:
    """Describe the arguments that a call passes."""
    positional = sum(not isinstance(argument, ast.Starred) for argument in node.args)
    keywords = tuple(keyword.arg for keyword in node.keywords if keyword.arg)
    unpacks = positional < len(node.args) or len(keywords) < len(node.keywords)
    return Call(positional, keywords, more=unpacks)


def statements(
    body: list[ast.stmt], *, conditional: bool = False
) -> Iterator[tuple[ast.stmt, bool]]:
    """Yield the statements that run in one scope, each with whether it is conditional.

    A statement is conditional if it lies in an `if`, a `try`, a loop or the like. The bodies of
    functions and classes are other scopes, and `if TYPE_CHECKING` never runs: those are left out.
    """
    for node in body:
        yield node, conditional
        if isinstance(node, ast.If) and is_type_checking(node.test):
            yield from statements(node.orelse, conditional=conditional)
        elif not isinstance(node, Function | ast.ClassDef):
            for block in _blocks_of(node):
                yield from statements(block, conditional=True)


def _blocks_of(node: ast.stmt) -> Iterator[list[ast.stmt]]:
    """Yield the indented blocks of a statement, with those of its `except` and `case` clauses."""
    for clause in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        for field in ("body", "orelse", "finalbody"):
            if block := getattr(clause, field, None):
                yield block


def imported_module(node: ast.ImportFrom, package: str) -> str:
    """Return the full name of the module in a `from` import that is written inside `package`."""
    if not node.level:
        return node.module or ""
    # One leading dot is the package itself, and each further dot goes up a level.
    parents = package.split(".")
    depth = max(len(parents) - (node.level - 1), 0)
    return ".".join(filter(None, [*parents[:depth], node.module]))


def imported_names(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[tuple[str, str]]:
    """Yield each name that an import binds, with its target. A star import binds "*"."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, f"{imported_module(node, package)}:{alias.name}"
        elif alias.asname:
            yield alias.asname, f"{alias.name}:"
        else:
            # `import a.b` binds `a`.
            top = alias.name.partition(".")[0]
            yield top, f"{top}:"
