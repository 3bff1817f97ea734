"""Says whether a module's source relies on a name of another package, and fails without it."""

import ast
from dataclasses import dataclass

from compat.explain.questions import ReleaseQuestion
from compat.wheels import syntax
from compat.wheels.archive import whole_word
from compat.wheels.guards import GuardDetector
from compat.wheels.needs import Judge, UseKind


@dataclass(frozen=True)
class Reliance:
    """One thing that a caller takes from a library."""

    package: str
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
        detector = GuardDetector(self.package)
        try:
            tree = syntax.parse(source)
            detector.learn(tree.body)
            kinds = (UseKind.IMPORT, UseKind.ATTRIBUTE, UseKind.CALL)
            return any(
                self._use_by(node) is kind
                for kind in kinds
                for node in detector.unguarded(tree, kind)
            )
        except syntax.UNREADABLE:
            return True

    def _use_by(self, node: ast.AST) -> UseKind | None:
        """Return how a node uses the name, if it does."""
        if isinstance(node, ast.ImportFrom | ast.Import):
            base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            whole = f"{self.module}.{self.name}."
            if any(f"{base}{alias.name}.".startswith(whole) for alias in node.names):
                return UseKind.IMPORT
        if isinstance(node, ast.Attribute) and node.attr == self.name:
            return UseKind.ATTRIBUTE
        if isinstance(node, ast.keyword) and not self.module and node.arg == self.name:
            return UseKind.CALL
        return None
