"""Recognises the code that protects a use of a library from changes in that library.

That is a `try` that catches the error which a change would raise, or a condition that tests the
library's version or features, perhaps through a flag such as `HAS_FLASH`. Conditions are judged by
the names in them and are never evaluated, so both branches count as protected.
"""

import ast
import re
from collections.abc import Collection, Iterable, Iterator

from compat.wheels import syntax
from compat.wheels.needs import UseKind
from compat.wheels.syntax import Function, last_name

ALL_KINDS = frozenset(UseKind)
# The kinds of use that catching each exception protects.
_KINDS_BY_EXCEPTION = {
    "ImportError": {UseKind.IMPORT},
    "ModuleNotFoundError": {UseKind.IMPORT},
    "AttributeError": {UseKind.ATTRIBUTE, UseKind.INHERITED, UseKind.PATCH},
    "TypeError": {UseKind.CALL},
    "Exception": ALL_KINDS,
    "BaseException": ALL_KINDS,
}
# A condition with one of these names looks at what some object offers.
_INTROSPECTION = {
    "dir", "vars", "signature", "getfullargspec", "find_spec", "co_varnames", "fields",
    "__dataclass_fields__", "__annotations__",
}  # fmt: skip
# Matches `__version__`, `hf_ver`, `parseVersion`, `IS_4_36` and `is_v5`, but not `verbose`.
_VERSION_NAME = re.compile(
    r"(?<![a-z])ver(sions?)?(?![a-z])|(?<=[a-z])Version|_v?\d+_\d+|_v\d"
    r"|^is_\w+_(greater|less|newer|older|at_least|[gl]te?(_|$))"
)
# Other things whose version is commonly tested.
_OTHER_SOFTWARE = re.compile(r"torch|python|cuda|numpy|triton|version_info|flash|deepspeed")
_PREDICATE_NAME = re.compile("_?(is|has|supports|use)_|.*version")
_CACHE_NAME = re.compile("cache|past_key")


def kinds_caught(exceptions: Iterable[ast.expr | None]) -> frozenset[UseKind]:
    """Return the kinds of use that catching these exceptions protects. None is a bare `except`."""
    kinds: set[UseKind] = set()
    for exception in exceptions:
        for name in syntax.names_in(exception) if exception else ["Exception"]:
            kinds.update(_KINDS_BY_EXCEPTION.get(name, ()))
    return frozenset(kinds)


def kinds_guarded_by_try(node: ast.Try) -> frozenset[UseKind]:
    """Return the kinds of use that a `try` protects in its body."""
    return kinds_caught(handler.type for handler in node.handlers if _recovers(handler))


def kinds_guarded_by_with(node: ast.With) -> frozenset[UseKind]:
    """Return the kinds of use that `with suppress(...)` or `with pytest.raises(...)` protects."""
    exceptions = []
    for item in node.items:
        manager = item.context_expr
        if isinstance(manager, ast.Call) and last_name(manager) in ("suppress", "raises"):
            exceptions += manager.args
    return kinds_caught(exceptions)


def may_leave_early(node: ast.If) -> bool:
    """Say whether a branch of an `if` skips the statements after it.

    A `raise` does not count, since the code then fails on that release either way.
    """
    last_statements = [block[-1] for block in (node.body, node.orelse) if block]
    return any(
        isinstance(statement, ast.Return | ast.Continue | ast.Break)
        or _function_called_by(statement) in ("skip", "skipTest")
        for statement in last_statements
    )


def _recovers(handler: ast.ExceptHandler) -> bool:
    """Say whether the code goes on. A handler that raises or exits changes only the message."""
    last_statement = handler.body[-1]
    if isinstance(last_statement, ast.Raise):
        return False
    return _function_called_by(last_statement) != "exit"


def _function_called_by(statement: ast.stmt) -> str:
    return last_name(statement.value) if isinstance(statement, ast.Expr) else ""


class GuardDetector:
    """Tells which conditions test one library, and learns the project's flags as it reads."""

    def __init__(self, package: str) -> None:
        # The first word is common to the package's name and its import name: flash-attn, flash_attn
        self._library = package.split("-")[0]
        self._flags: set[str] = set()
        self._library_names: set[str] = set()  # names that some file imports from the library

    def is_guard(self, condition: ast.AST, instances: Collection[str] = ()) -> bool:
        """Say whether a condition tests the library's version or features.

        `instances` are the variables that are known to hold an instance of some class.
        """
        names = syntax.names_in(condition)
        if not names.isdisjoint(self._flags) or not names.isdisjoint(_INTROSPECTION):
            return True
        if any(self._probes_attribute(call, instances) for call in syntax.calls_in(condition)):
            return True
        if not any(map(_is_version_name, names)):
            return False
        # A version is taken to be the library's, unless the condition names only other software.
        words = " ".join([*names, *syntax.strings_in(condition)]).lower()
        return self._library in words or not _OTHER_SOFTWARE.search(words)

    def unguarded(self, node: ast.AST, kind: UseKind) -> Iterator[ast.AST]:
        """Yield a node and all below it, but for the code in which uses of this kind are safe."""
        yield node
        protected: list[ast.AST] = []
        if isinstance(node, ast.If | ast.IfExp):
            if self.is_guard(node.test) or syntax.is_type_checking(node.test):
                return
        elif isinstance(node, ast.Try) and kind in kinds_guarded_by_try(node):
            protected = [*node.body, *node.handlers, *node.orelse]
        elif isinstance(node, ast.With) and kind in kinds_guarded_by_with(node):
            protected = [*node.body]
        for child in ast.iter_child_nodes(node):
            if child not in protected:
                yield from self.unguarded(child, kind)

    def _probes_attribute(self, call: ast.Call, instances: Collection[str]) -> bool:
        """Say whether a call is a `hasattr` or `getattr` that may tell releases apart.

        Most are not: `hasattr(options, "lr")` says nothing about a release.
        """
        if last_name(call) not in ("hasattr", "getattr") or len(call.args) < 2:
            return False
        subject_names = syntax.names_in(call.args[0])
        if not subject_names.isdisjoint({*self._library_names, *instances, "super"}):
            return True
        # Code that asks for a computed or private name is feeling its way around another's object.
        attribute = syntax.string_value(call.args[1])
        if not attribute or attribute.startswith("_"):
            return True
        # A key-value cache is the library's object, though it is seldom annotated as one.
        return any(map(_CACHE_NAME.search, subject_names))

    def learn(self, body: list[ast.stmt]) -> set[str]:
        """Take note of the flags and imports of one scope. Return the flags that are new."""
        known_before = set(self._flags)
        for node, _ in syntax.statements(body):
            if isinstance(node, syntax.Import):
                self._library_names.update(self._imported_from_library(node))
            else:
                self._flags.update(self._flags_set_by(node))
        self._flags.discard("")  # from an assignment to something with no name, such as a tuple
        return self._flags - known_before

    def forget(self, flags: set[str]) -> None:
        """Drop the flags that were local to a function."""
        self._flags -= flags

    def _flags_set_by(self, node: ast.stmt) -> list[str]:
        if isinstance(node, Function):
            return [node.name] if self._is_predicate(node) else []
        if self._tries_import(node) or (isinstance(node, ast.If) and self.is_guard(node.test)):
            return list(_constants_set_in(node))  # `HAS_FLASH = True` in one of its branches
        assignments = syntax.assignments(node)
        return [last_name(left) for left, value in assignments if self._is_test_result(value)]

    def _is_predicate(self, function: Function) -> bool:
        """Say whether a function is named like a test, and does test the library."""
        if not _PREDICATE_NAME.match(function.name):
            return False
        returns = (node for node in ast.walk(function) if isinstance(node, ast.Return))
        return any(map(self.is_guard, returns)) or any(map(self._tries_import, function.body))

    def _is_test_result(self, value: ast.expr) -> bool:
        """Say whether a variable that is set to this value becomes a flag."""
        # `getattr(config, "x", 1)` reads a setting. Only with None as its default is it a probe.
        if isinstance(value, ast.Call) and last_name(value) == "getattr" and value.args:
            return syntax.is_none(value.args[-1]) and self.is_guard(value, ["self"])
        return self.is_guard(value, ["self"])

    def _tries_import(self, node: ast.stmt) -> bool:
        """Say whether a statement is a `try` that imports from the library, and may do without."""
        if not (isinstance(node, ast.Try) and kinds_guarded_by_try(node)):
            return False
        imports = (statement for statement in node.body if isinstance(statement, syntax.Import))
        return any(map(self._imported_from_library, imports))

    def _imported_from_library(self, node: ast.Import | ast.ImportFrom) -> list[str]:
        imported = syntax.imported_names(node, "")
        return [name for name, target in imported if target.startswith(self._library)]


def _is_version_name(name: str) -> bool:
    return bool(_VERSION_NAME.search(name) or _VERSION_NAME.search(name.lower()))


def _constants_set_in(compound: ast.stmt) -> Iterator[str]:
    """Yield the names that are set to a literal anywhere in an `if` or a `try`."""
    for statement, _ in syntax.statements([compound]):
        for left_side, value in syntax.assignments(statement):
            if isinstance(value, ast.Constant):
                yield last_name(left_side)
