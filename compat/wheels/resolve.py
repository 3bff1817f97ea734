"""Follows a name through imports, lazy tables and base classes, to what defines it.

Only `Missing` ever becomes a finding, so wherever the source leaves any doubt the answer is
`Unknown`.
"""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

from compat.wheels import foreign
from compat.wheels.model import Class, Module, Signature, extended, module_of, path_of


class Source(Protocol):
    """A set of modules in which names can be looked up: a release, or a scanned project."""

    @property
    def tops(self) -> frozenset[str]:
        """Return the top-level import names. Any other one belongs to another package."""

    def has(self, module: str) -> bool:
        """Say whether there is a module of this name."""

    def module(self, name: str) -> Module:
        """Return what a module defines."""

    def exporters(self, package: str, name: str) -> list[str]:
        """Return the modules below `package` that export a name."""


@dataclass(frozen=True)
class Found:
    """A name that exists."""

    target: str  # where it is defined, after following every import
    thing: Module | Class | Signature | None  # None if no more is known than that it exists


@dataclass(frozen=True)
class Missing:
    """A name that is certainly not there."""

    target: str  # cut off after the first name that is not there


@dataclass(frozen=True)
class Unknown:
    """A name of which the source does not tell whether it exists."""

    target: str | None = None  # given if the name leads into another package


Answer: TypeAlias = Found | Missing | Unknown
# A class and its ancestors, in Python's order of search. One from another package is `Unknown`.
Lineage: TypeAlias = list[Found | Unknown]


def classes(lineage: Lineage) -> Iterator[tuple[str, Class]]:
    """Yield the target and the definition of each class in a lineage whose source was read."""
    for ancestor in lineage:
        if isinstance(ancestor, Found) and isinstance(ancestor.thing, Class):
            yield ancestor.target, ancestor.thing


class NameResolver:
    """Looks names up in one source, and remembers the answers."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._answers: dict[str, Answer] = {}
        self._lineages: dict[str, Lineage] = {}

    # Names in modules

    def find(self, target: str) -> Answer:
        """Look up a target."""
        if target not in self._answers:
            self._answers[target] = Unknown()  # what a circular import gets, while we search
            self._answers[target] = self._follow_path(target)
        return self._answers[target]

    def _follow_path(self, target: str) -> Answer:
        module = module_of(target)
        answer = self._find_module(module)
        if isinstance(answer, Missing):
            return answer
        reached = f"{module}:"
        for name in filter(None, path_of(target).split(".")):
            reached = extended(reached, name)
            if isinstance(answer, Found):
                answer = self.attribute(answer, name)
            elif answer.target:
                answer = Unknown(extended(answer.target, name))
            if isinstance(answer, Missing):
                return Missing(reached)
        return answer

    def _find_module(self, name: str) -> Answer:
        """Look up a module, which may be a file or an alias that its top package registers."""
        source = self.source
        if source.has(name):
            return Found(f"{name}:", source.module(name))
        top_name = name.partition(".")[0]
        if top_name not in source.tops:
            return Unknown(f"{name}:")
        top_package = source.module(top_name)
        real_name = top_package.aliases.get(name, "")
        if source.has(real_name):
            return Found(f"{real_name}:", source.module(real_name))
        # The package may make this alias as it runs, by adding an ending such as `_fast`.
        if any(source.has(name.removesuffix(suffix)) for suffix in top_package.alias_suffixes):
            return Unknown()
        return Missing(f"{name}:")

    def attribute(self, owner: Found, name: str, *, instance: bool = False) -> Answer:
        """Look up an attribute of a module or a class, or else of an `instance` of the class."""
        if isinstance(owner.thing, Module):
            return self._find_in_module(module_of(owner.target), owner.thing, name)
        if isinstance(owner.thing, Class):
            return self.member(self.lineage(owner), name, instance=instance)
        return Unknown()

    def _find_in_module(self, module: str, summary: Module, name: str) -> Answer:
        target = f"{module}:{name}"
        if name in summary.definitions:
            return Found(target, summary.definitions[name])
        # `from . import name` in a package refers to itself, and means the submodule.
        reference = summary.references.get(name, target)
        if reference != target:
            answer = self.find(reference)
            # The name is bound. If what it stands for cannot be found, the fault is ours.
            return Found(target, None) if isinstance(answer, Missing) else answer
        # Such a package also gives every name that a module below it exports.
        if summary.gathers_exports and (exporters := self.source.exporters(module, name)):
            answer = self.find(f"{exporters[0]}:{name}")
            return Unknown() if isinstance(answer, Missing) else answer
        return self._find_unlisted(module, summary, name)

    def _find_unlisted(self, module: str, summary: Module, name: str) -> Answer:
        """Look up a name that a module does not spell out: one from `import *`, or a submodule."""
        # The last star import wins, as it does in Python.
        from_stars = [self.through_star(other, name) for other in reversed(summary.star_imports)]
        for answer in from_stars:
            if isinstance(answer, Found):
                return answer
        submodule = self._find_module(f"{module}.{name}")
        if not isinstance(submodule, Missing):
            return submodule
        may_exist = (
            summary.open
            or any(isinstance(answer, Unknown) for answer in from_stars)
            or _is_given_by_python(name)
            or self._stand_in_makes_up(summary, name)
        )
        return Unknown() if may_exist else Missing(f"{module}:{name}")

    def through_star(self, module: str, name: str) -> Answer:
        """Look up what `from module import *` gives for a name."""
        answer = self._find_module(module)
        if not (isinstance(answer, Found) and isinstance(answer.thing, Module)):
            return Unknown()
        summary = answer.thing
        if summary.exported is None:
            is_public = not name.startswith("_")
        else:
            is_public = name in summary.exported
        # A lazy or open module works out its `__all__` as it runs, so any name may be in it.
        if is_public or summary.stand_in or summary.open:
            return self.find(f"{module}:{name}")
        return Missing(f"{module}:{name}")

    def _stand_in_makes_up(self, summary: Module, name: str) -> bool:
        """Say whether the object that replaces a lazy module answers for names with this ending.

        transformers 5 does that for tokenizers and image processors that it no longer has.
        """
        stand_in = self.find(summary.stand_in) if summary.stand_in else None
        if isinstance(stand_in, Found) and isinstance(stand_in.thing, Class):
            return name.endswith(stand_in.thing.made_up_suffixes)
        return False

    # Classes

    def lineage(self, start: Found) -> Lineage:
        """Return a class and its ancestors. For anything but a class, that is one `Unknown`."""
        if start.target not in self._lineages and isinstance(start.thing, Class):
            self._lineages[start.target] = [Unknown()]  # what a class that inherits itself gets
            self._lineages[start.target] = [start, *self.lineage_of(start.thing.bases)]
        return self._lineages.get(start.target, [Unknown()])

    def lineage_of(self, bases: tuple[str | None, ...]) -> Lineage:
        """Return the ancestors of a class that has these bases."""
        ancestors = [ancestor for base in bases for ancestor in self._lineage_of_base(base)]
        # An ancestor that several bases share comes after them all, so its last place is kept.
        from_the_end = {ancestor.target: ancestor for ancestor in reversed(ancestors)}
        return list(reversed(from_the_end.values()))

    def _lineage_of_base(self, base: str | None) -> Lineage:
        """Return one base and its ancestors. A name that its module lacks may be a builtin."""
        answer = self.find(base) if base else Unknown()
        if isinstance(answer, Found):
            return self.lineage(answer)
        if isinstance(answer, Missing):
            name = path_of(answer.target)
            return [Unknown(f"builtins:{name}" if hasattr(builtins, name) else None)]
        return [answer]

    def member(self, lineage: Lineage, name: str, *, instance: bool) -> Answer:
        """Look up an attribute of the class with this lineage, or else of an `instance` of it."""
        for ancestor in lineage:
            if isinstance(ancestor, Found) and isinstance(ancestor.thing, Class):
                if name in ancestor.thing.members:
                    return Found(extended(ancestor.target, name), ancestor.thing.members[name])
                continue
            # Of other packages' classes, only a few such as `nn.Module` have listed attributes.
            attributes = foreign.attributes_of(ancestor.target)
            if attributes is None:
                return Unknown()
            if name in attributes:
                return Found(f"{ancestor.target}.{name}", None)

        if instance:
            for target, definition in classes(lineage):
                if name in definition.instance_attributes:
                    return Found(extended(target, name), None)
        is_open = any(definition.open for _, definition in classes(lineage))
        return Unknown() if is_open or _is_given_by_python(name) else Missing(name)

    # Signatures

    def constructor(self, lineage: Lineage) -> Signature | None:
        """Return the signature of a class's constructor, or None if it cannot be told."""
        # `__new__`, a metaclass or a decorator may decide which arguments the class takes.
        if any(definition.has_opaque_constructor for _, definition in classes(lineage)):
            return None
        for position, ancestor in enumerate(lineage):
            if not (isinstance(ancestor, Found) and isinstance(ancestor.thing, Class)):
                return None
            if "__init__" in ancestor.thing.members:
                initialiser = ancestor.thing.members["__init__"]
                return initialiser if isinstance(initialiser, Signature) else None
            if ancestor.thing.dataclass_fields is not None:
                return _dataclass_constructor(lineage[position:])
        return None

    def unwrapped(self, signature: Signature) -> Signature | None:
        """Add the keywords that a function's decorators may take; None if one cannot be read."""
        words = set(signature.words)
        for wrapper in signature.wrappers:
            decorator = self.find(wrapper)
            if not (isinstance(decorator, Found) and self.source.has(module_of(decorator.target))):
                return None
            words |= self.source.module(module_of(decorator.target)).decorator_keywords
        return replace(signature, words=frozenset(words))


def _is_given_by_python(name: str) -> bool:
    """Say whether a module or class may have this attribute without defining it."""
    return name.startswith("__") or name == "mro"


def _dataclass_constructor(lineage: Lineage) -> Signature:
    """Return the `__init__` that `@dataclass` writes, with the fields of the bases first."""
    fields: dict[str, bool] = {}
    for _, definition in reversed(list(classes(lineage))):
        fields.update(definition.dataclass_fields or {})
    return Signature(
        positional=("self", *fields),
        keywords=tuple(fields),
        required=tuple(name for name, is_required in fields.items() if is_required),
        # Unseen fields have the effect of a decorator that cannot be read: no call is judged.
        wrappers=("",) if any(map(_may_add_unseen_fields, lineage)) else (),
    )


def _may_add_unseen_fields(ancestor: Found | Unknown) -> bool:
    """Say whether an ancestor may be another package's dataclass. A mixin is taken not to be."""
    if isinstance(ancestor, Found):
        return False
    target = ancestor.target or ""
    return foreign.attributes_of(target) is None and not target.endswith("Mixin")
