"""Tells the scanned code's own names from the library's, and makes a `Need` of each of the latter.

`self.use_apex` in a subclass of `Trainer` needs the library only if the project does not set that
attribute itself. To tell, names are followed through the project's own modules and classes. An
ancestor from outside the project is an `Unknown`.
"""

import ast
from collections import defaultdict
from dataclasses import dataclass, replace

from compat.scan.project import Project
from compat.scan.scopes import DottedName, Instance
from compat.wheels import syntax
from compat.wheels.definitions import read_class
from compat.wheels.model import Call, Class, Signature, module_of, path_of
from compat.wheels.needs import Need, UseKind
from compat.wheels.resolve import Found, Lineage, NameResolver, Unknown, classes


@dataclass(frozen=True)
class _OwnClass:
    """A class that the project defines."""

    lineage: Lineage
    used_through_super: frozenset[str]  # each `name` of a `super().name` in its body


class Ownership:
    """Decides, for one project and one library, which uses depend on the library.

    `library_names` are the library's import names. `attributes_set` are the attributes that the
    project sets on any object but `self`; wherever one of them is read, it may be the project's.
    """

    def __init__(
        self, project: Project, library_names: frozenset[str], attributes_set: set[str]
    ) -> None:
        self.project = project
        self._library_names = library_names
        self._attributes_set = attributes_set
        self._resolver = NameResolver(project)
        self._own_classes: dict[str, _OwnClass] = {}
        self._provided_by_subclasses = self._index_subclasses()

    def _index_subclasses(self) -> dict[str, set[str]]:
        """Return, for each class of the project, the attributes that its subclasses have."""
        provided: dict[str, set[str]] = defaultdict(set)
        for file in self.project.files:
            for name, definition in self.project.module(file.module).definitions.items():
                if not isinstance(definition, Class):
                    continue
                lineage = self._resolver.lineage(Found(f"{file.module}:{name}", definition))
                attributes: set[str] = set()
                for ancestor in _definitions(lineage):
                    attributes.update(ancestor.members, ancestor.instance_attributes)
                for base, _ in classes(lineage[1:]):
                    provided[self._with_unique_module(base)] |= attributes
        return provided

    def _with_unique_module(self, target: str) -> str:
        """Rewrite a target with its file's unique name, since a file also has an importable one."""
        file = self.project.file_of(module_of(target))
        return f"{file.module}:{path_of(target)}" if file else target

    def register_class(self, node: ast.ClassDef, module: str, bases: list[str | None]) -> str:
        """Take note of a class, and return the target by which to ask about it.

        `bases` are the targets that its bases have in the scope around it, which may be that of a
        function. A base that is not in that scope is None.
        """
        target = f"{module}:{node.name}"
        definition = read_class(node, module)
        # A base that no scope has, such as a builtin, is looked up in the module.
        known_bases = tuple(
            in_scope or in_module
            for in_scope, in_module in zip(bases, definition.bases, strict=True)
        )
        top_level = self.project.module(module).definitions.get(node.name)
        if target in known_bases and isinstance(top_level, Class):
            # In `class A(A)`, only the module's summary knows the earlier `A`.
            known_bases = top_level.bases

        itself = Found(target, replace(definition, bases=known_bases))
        lineage = [itself, *self._resolver.lineage_of(known_bases)]
        self._own_classes[target] = _OwnClass(lineage, _used_through_super(node))
        return target

    # Whose a name is

    def is_library(self, target: str | None) -> bool:
        """Say whether a target, or the name of a module, lies in the library."""
        import_name = module_of(target or "").partition(".")[0]
        return import_name in self._library_names

    def _library_target(self, target: str) -> str | None:
        """Return where in the library a name leads, even through the project's own imports."""
        if self.is_library(target):
            return target
        answer = self._resolver.find(target)
        if isinstance(answer, Unknown) and self.is_library(answer.target):
            return answer.target
        return None

    def _outside_bases(self, lineage: Lineage) -> tuple[str | None, ...]:
        """Return a class's bases from other packages, or none if the library has none of them."""
        bases = tuple(ancestor.target for ancestor in lineage if isinstance(ancestor, Unknown))
        return bases if any(map(self.is_library, bases)) else ()

    def own_signature(self, target: str) -> Signature | None:
        """Return the signature of a function of the project, unless a decorator may change it."""
        answer = self._resolver.find(target)
        if isinstance(answer, Found) and isinstance(answer.thing, Signature):
            return None if answer.thing.wrappers else answer.thing
        return None

    # Needs. Each method returns None if the use does not depend on the library.

    def need_for_name(
        self,
        kind: UseKind,
        used: DottedName,
        call: Call | None = None,
        signature: Signature | None = None,
    ) -> Need | None:
        """Return the need of reading a name, of calling it, or of patching it with a function."""
        target = self._library_target(used.target)
        if target is None:
            return self._need_for_construction(used.target, call) if call else None
        imported = self._library_target(used.imported) or ""
        return Need(kind, target, imported=imported, call=call, signature=signature)

    def _need_for_construction(self, target: str, call: Call) -> Need | None:
        """Return the need of calling a class of the project that inherits its constructor."""
        answer = self._resolver.find(target)
        if not isinstance(answer, Found):
            return None
        lineage = self._resolver.lineage(answer)
        bases = self._outside_bases(lineage)
        own_classes = _definitions(lineage)
        has_own_constructor = any(
            "__init__" in own.members or own.has_opaque_constructor for own in own_classes
        )
        if not bases or has_own_constructor:
            return None
        own_fields = {name for own in own_classes for name in own.dataclass_fields or ()}
        if own_fields:
            # A dataclass adds parameters, so only the remaining keywords are the library's.
            keywords = tuple(keyword for keyword in call.keywords if keyword not in own_fields)
            call = Call(keywords=keywords, more=True)
        return Need(UseKind.CALL, "__init__", bases, call=call)

    def need_for_member(self, instance: Instance, name: str, call: Call | None) -> Need | None:
        """Return the need of `instance.name`, which is called if `call` is given."""
        if name in self._attributes_set or name.startswith("__"):
            return None
        if instance.is_self:
            if name in self._provided_by_subclasses.get(instance.target, ()):
                return None
            return self._need_for_inherited(self._own_classes[instance.target].lineage, name, call)
        owner = self._library_target(instance.target)
        if owner is None:
            return None
        return Need(UseKind.ATTRIBUTE, name, (owner,), call=call, subclassed=not instance.exact)

    def need_for_super(self, own_class: str, name: str, call: Call | None) -> Need | None:
        """Return the need of `super().name` in a method of a registered class."""
        if name in self._attributes_set or (name.startswith("__") and name != "__init__"):
            return None
        return self._need_for_inherited(self._own_classes[own_class].lineage[1:], name, call)

    def _need_for_inherited(self, lineage: Lineage, name: str, call: Call | None) -> Need | None:
        """Return the need of an attribute that none of the project's classes in a lineage has."""
        if any(own.open or own.has(name) for own in _definitions(lineage)):
            return None
        bases = self._outside_bases(lineage)
        return Need(UseKind.INHERITED, name, bases, call=call) if bases else None

    def need_for_override(self, own_class: str, method: str) -> Need | None:
        """Return the need that a method of a registered class accepts the library's calls."""
        registered = self._own_classes[own_class]
        own_classes = _definitions(registered.lineage)
        signature = own_classes[0].members.get(method)
        bases = self._outside_bases(registered.lineage)
        if not bases or not isinstance(signature, Signature) or signature.wrappers:
            return None
        # The library's version of an overridden method runs only if `super()` reaches it.
        overridden = frozenset(name for own in own_classes for name in own.members)
        replaced = overridden - registered.used_through_super
        return Need(UseKind.OVERRIDE, method, bases, signature=signature, replaced=replaced)


def _definitions(lineage: Lineage) -> list[Class]:
    return [definition for _, definition in classes(lineage)]


def _used_through_super(class_node: ast.ClassDef) -> frozenset[str]:
    return frozenset(
        node.attr
        for node in ast.walk(class_node)
        if isinstance(node, ast.Attribute) and syntax.last_name(node.value) == "super"
    )
