"""Tells the scanned code's own names from the library's, and makes needs of the latter."""

import ast
from collections import defaultdict
from dataclasses import replace

from compat.history import syntax
from compat.history.definitions import read_class
from compat.history.model import Call, Class, Signature
from compat.history.needs import Kind, Need
from compat.history.resolve import Found, Resolver, Unknown, classes
from compat.scan.project import Project
from compat.scan.scopes import Instance, Reference


class Ownership:
    def __init__(self, project: Project, libraries: frozenset[str], stored: set[str]) -> None:
        """`stored` are the attribute names that the project sets on any object but `self`."""
        self.project, self._libraries, self._stored = project, libraries, stored
        self._resolver = Resolver(project)
        self._classes: dict[str, tuple[list[Found | Unknown], frozenset[str]]] = {}
        self._of_subclasses: dict[str, set[str]] = defaultdict(set)
        for file in project.files:
            for name, thing in project.module(file.module).definitions.items():
                if isinstance(thing, Class):
                    line = self._resolver.lineage(Found(f"{file.module}:{name}", thing))
                    own = {n for _, each in classes(line) for n in (*each.members, *each.assigned)}
                    for target, _ in classes(line[1:]):
                        self._of_subclasses[self._unique(target)] |= own

    def _unique(self, target: str) -> str:
        module, _, name = target.partition(":")
        file = self.project.file_of(module)
        return f"{file.module if file else module}:{name}"

    def is_library(self, target: str | None) -> bool:
        return (target or "").replace(":", ".").partition(".")[0] in self._libraries

    def _in_library(self, target: str) -> str | None:
        """Follows a name that the project imports from its own modules."""
        if self.is_library(target):
            return target
        answer = self._resolver.find(target)
        is_outside = isinstance(answer, Unknown) and self.is_library(answer.target)
        return answer.target if is_outside else None

    def function(self, target: str) -> Signature | None:
        answer = self._resolver.find(target)
        thing = answer.thing if isinstance(answer, Found) else None
        return thing if isinstance(thing, Signature) and not thing.wrappers else None

    def named(
        self,
        kind: Kind,
        used: Reference,
        call: Call | None = None,
        signature: Signature | None = None,
    ) -> Need | None:
        target = self._in_library(used.target)
        if not target:
            return self._construction(used.target, call) if call else None
        imported = self._in_library(used.imported) or ""
        return Need(kind, target, imported=imported, call=call, signature=signature)

    def _construction(self, target: str, call: Call) -> Need | None:
        """Of a class of the project's that inherits its constructor, or adds dataclass fields."""
        answer = self._resolver.find(target)
        line = self._resolver.lineage(answer) if isinstance(answer, Found) else []
        own, owners = [each for _, each in classes(line)], self._owners(line)
        if not owners or any("__init__" in e.members or e.odd_constructor for e in own):
            return None
        if added := {name for each in own for name in each.fields or ()}:
            call = Call(0, tuple(each for each in call.keywords if each not in added), more=True)
        return Need(Kind.CALL, "__init__", owners, call=call)

    def register(self, node: ast.ClassDef, module: str, bases: list[str | None]) -> str:
        """Returns the target by which its methods know it. It may lie inside a function."""
        target = f"{module}:{node.name}"
        itself = read_class(node, module)
        # A builtin base is found through the module; `class A(A)` needs the module's own reading.
        known = tuple(found or own for found, own in zip(bases, itself.bases, strict=True))
        top = self.project.module(module).definitions.get(node.name)
        known = top.bases if isinstance(top, Class) and target in known else known
        line = [Found(target, replace(itself, bases=known)), *self._resolver.lineage_of(known)]
        supers = (e for e in ast.walk(node) if isinstance(e, ast.Attribute))
        extended = frozenset(e.attr for e in supers if syntax.last_name(e.value) == "super")
        self._classes[target] = line, extended
        return target

    def _owners(self, line: list[Found | Unknown]) -> tuple[str | None, ...]:
        outside = tuple(each.target for each in line if isinstance(each, Unknown))
        return outside if any(map(self.is_library, outside)) else ()

    def member(self, of: Instance, name: str, call: Call | None, skip: int = 0) -> Need | None:
        if name in self._stored or (name.startswith("__") and not (skip and name == "__init__")):
            return None
        if not of.is_self:
            target = self._in_library(of.target)
            return (
                Need(Kind.ATTRIBUTE, name, (target,), call=call, subclassed=not of.exact)
                if target
                else None
            )
        line, _ = self._classes[of.target]
        is_own = any(
            each.open or name in each.members or name in each.assigned
            for _, each in classes(line[skip:])
        )
        if is_own or (not skip and name in self._of_subclasses.get(of.target, ())):
            return None
        owners = self._owners(line)
        return Need(Kind.INHERITED, name, owners, call=call) if owners else None

    def override(self, target: str, name: str) -> Need | None:
        line, extended = self._classes[target]
        own = [each for _, each in classes(line)]
        signature, owners = own[0].members.get(name), self._owners(line)
        if not owners or not isinstance(signature, Signature) or signature.wrappers:
            return None
        replaced = frozenset(each for content in own for each in content.members) - extended
        return Need(Kind.OVERRIDE, name, owners, signature=signature, replaced=replaced)
