"""Says whether a module's source relies on a name of another package, so that it fails without it.

This is the caller's side of a broken import, attribute or call. A use is *guarded*, and does not
count, if it stands in a `try` that handles its failure, or under an `if` that asks for a version or
for the name itself.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from compat.explain.questions import ReleaseQuestion
from compat.wheels import syntax
from compat.wheels.archive import whole_word
from compat.wheels.needs import Judge

_ASKS_FIRST = re.compile(r"version|hasattr|signature|_gte?_|_lte?_|greater|newer|at_least", re.I)
_HANDLES_ABSENCE = re.compile(r"(Import|ModuleNotFound|Attribute|Type)Error|\b(Base)?Exception")


@dataclass(frozen=True)
class Reliance:
    """One thing that a caller takes from a library."""

    name: str  # of a submodule, a function or class, an attribute or a keyword
    module: str = ""  # where it is imported from; empty for an attribute or a keyword

    def question(self, caller_module: str) -> ReleaseQuestion:
        """Return the question whether a release of the caller relies on it in one module."""

        def holds(judge: Judge) -> bool:
            archive = judge.archive
            if not archive.mentions(caller_module, self.name):
                return False
            return archive.derived(caller_module, repr(self), self.is_in)

        # Taking in the rest of the line shows an import from a new place, and a new guard.
        return ReleaseQuestion(holds, rf"(?m)^.*{whole_word(self.name)}", (caller_module,))

    def is_in(self, source: bytes) -> bool:
        """Say whether a module has a use of it that is not guarded."""
        try:
            return any(map(self._is_used_by, _unguarded(syntax.parse(source))))
        except syntax.UNREADABLE:
            return True

    def _is_used_by(self, node: ast.AST) -> bool:
        whole = f"{self.module}.{self.name}."
        if isinstance(node, ast.ImportFrom | ast.Import):
            base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            return any(f"{base}{alias.name}.".startswith(whole) for alias in node.names)
        if isinstance(node, ast.Attribute):
            return node.attr == self.name
        return isinstance(node, ast.keyword) and not self.module and node.arg == self.name


def _unguarded(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a node and all below it, except for guarded code."""
    if isinstance(node, ast.Try):
        caught = [ast.unparse(part.type) if part.type else "Exception" for part in node.handlers]
        if any(map(_HANDLES_ABSENCE.search, caught)):
            return
    if isinstance(node, ast.If | ast.IfExp) and _ASKS_FIRST.search(ast.unparse(node.test)):
        return
    yield node
    for child in ast.iter_child_nodes(node):
        yield from _unguarded(child)
