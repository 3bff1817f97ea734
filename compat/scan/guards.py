"""Which conditions in a code base protect it from a library's changes."""

import ast
import re
from collections.abc import Collection, Iterable

from compat.history import syntax
from compat.history.needs import Kind
from compat.history.syntax import Function, last_name

EVERYTHING = frozenset(Kind)
_CATCHES = {
    "ImportError": {Kind.IMPORT},
    "ModuleNotFoundError": {Kind.IMPORT},
    "AttributeError": {Kind.ATTRIBUTE, Kind.INHERITED, Kind.PATCH},
    "TypeError": {Kind.CALL},
    "Exception": EVERYTHING,
    "BaseException": EVERYTHING,
}
_PROBES = {
    "dir", "vars", "signature", "getfullargspec", "find_spec", "co_varnames", "fields",
    "__dataclass_fields__", "__annotations__",
}  # fmt: skip
_VERSION = re.compile(r"(?<![a-z])ver(sions?)?(?![a-z])|(?<=[a-z])Version|_v?\d+_\d+|_v\d")
_OTHER_SUBJECTS = re.compile(r"torch|python|cuda|numpy|triton|version_info|flash|deepspeed")


def caught(errors: Iterable[ast.expr | None]) -> frozenset[Kind]:
    """None is a bare `except`."""
    names = (name for each in errors for name in (syntax.names(each) if each else ["Exception"]))
    return frozenset().union(*(_CATCHES.get(name, ()) for name in names))


def of_try(node: ast.Try) -> frozenset[Kind]:
    """A handler that only raises again, or exits, changes the message, and not the outcome."""
    ends = ((each.type, each.body[-1]) for each in node.handlers)
    return caught(
        e for e, last in ends if not isinstance(last, ast.Raise) and called_by(last) != "exit"
    )


def called_by(node: ast.stmt) -> str:
    return last_name(node.value) if isinstance(node, ast.Expr) else ""


class Tests:
    """Recognises a test of the library's version or features, also through flags and helpers."""

    def __init__(self, package: str) -> None:
        self._package = package.split("-")[0]
        self._flags: set[str] = set()
        self._imported: set[str] = set()  # names that some file imports from the library

    def is_guard(self, test: ast.AST, objects: Collection[str] = ()) -> bool:
        """`objects` are variables that hold an instance of a known class."""
        names = syntax.names(test)
        if not names.isdisjoint(self._flags) or not names.isdisjoint(_PROBES):
            return True
        if any(self._asks_the_library(each, objects) for each in ast.walk(test)):
            return True
        if not any(_VERSION.search(n) or _VERSION.search(n.lower()) for n in names):
            return False
        words = " ".join([*names, *syntax.strings(test)]).lower()
        return self._package in words or not _OTHER_SUBJECTS.search(words)

    def _asks_the_library(self, node: ast.AST, objects: Collection[str]) -> bool:
        """`hasattr(options, "lr")` says nothing about a release."""
        is_probe = isinstance(node, ast.Call) and last_name(node) in ("hasattr", "getattr")
        if not (isinstance(node, ast.Call) and is_probe and len(node.args) > 1):
            return False
        subject, name = syntax.names(node.args[0]), syntax.text_of(node.args[1]) or "_"
        return (
            not subject.isdisjoint({*self._imported, *objects, "super"})
            or name.startswith("_")
            or bool(re.search("cache|past_key", " ".join(subject)))
        )

    def learn(self, body: list[ast.stmt]) -> set[str]:
        """Take in the names that hold the result of a guard. Returns those that were new."""
        before = set(self._flags)
        for node, _ in syntax.statements(body):
            if isinstance(node, ast.Import | ast.ImportFrom):
                bound = syntax.bindings(node, "")
                self._imported.update(n for n, target in bound if target.startswith(self._package))
            elif isinstance(node, Function):
                results = (each for each in ast.walk(node) if isinstance(each, ast.Return))
                is_test = re.match("_?(is|has|supports|use)_|.*version", node.name)
                if is_test and (any(map(self.is_guard, results)) or self._probes(node.body)):
                    self._flags.add(node.name)
            elif self._probes([node]) or (isinstance(node, ast.If) and self.is_guard(node.test)):
                settings = (e for e, _ in syntax.statements([node]) if _sets_a_constant(e))
                self._flags.update(last_name(t) for e in settings for t in syntax.targets(e))
            elif syntax.targets(node) and self._is_answer(getattr(node, "value", node)):
                self._flags.update(map(last_name, syntax.targets(node)))
        self._flags.discard("")
        return self._flags - before

    def forget(self, names: set[str]) -> None:
        self._flags -= names

    def _is_answer(self, value: ast.AST) -> bool:
        """`getattr(config, "x", 1)` is a setting; with None for a default it is a probe."""
        if last_name(value) == "getattr" and isinstance(value, ast.Call) and value.args:
            return getattr(value.args[-1], "value", 1) is None and self.is_guard(value, ["self"])
        return self.is_guard(value, ["self"])

    def _probes(self, body: list[ast.stmt]) -> bool:
        """Whether it tries to import something of the library."""
        tries = (node for node in body if isinstance(node, ast.Try) and of_try(node))
        imports = (each for node in tries for each in node.body)
        return any(
            target.startswith(self._package)
            for each in imports
            if isinstance(each, ast.Import | ast.ImportFrom)
            for _, target in syntax.bindings(each, "")
        )


def _sets_a_constant(node: ast.stmt) -> bool:
    return isinstance(getattr(node, "value", None), ast.Constant)
