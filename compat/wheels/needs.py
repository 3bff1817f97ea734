"""Describes what a code base needs of a library, and judges whether one release meets that."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from compat.wheels.archive import Archive
from compat.wheels.calls import calls_of_method
from compat.wheels.model import (
    Call,
    Class,
    Rejection,
    Signature,
    extended,
    name_of,
    owner_of,
    symbol_of,
)
from compat.wheels.resolve import Found, Lineage, Missing, NameResolver, Unknown, classes

# The search for a subclass parses at most this many modules.
_MOST_MODULES_SEARCHED = 12


class UseKind(str, Enum):
    """How the code uses the library. The values appear in the output of `compat scan`."""

    IMPORT = "import"
    ATTRIBUTE = "attribute"
    CALL = "call"
    OVERRIDE = "override"
    PATCH = "monkeypatch"
    INHERITED = "inherited"


@dataclass(frozen=True)
class Need:
    """One thing that a code base relies on. It has one of three forms.

    - With no `owners`, `name` is a target.
    - With `owners`, `name` is a member of an object that inherits from those classes.
    - With `owners` and the kind IMPORT, `name` must come from a star import of those modules.
    """

    kind: UseKind
    name: str
    owners: tuple[str | None, ...] = ()
    imported: str = ""  # the start of the target, which an import statement has as its own need
    call: Call | None = None  # the arguments, if the code calls it
    signature: Signature | None = None  # of the code's own function, for an override or a patch
    replaced: frozenset[str] = frozenset()  # library methods that never run in this subclass
    subclassed: bool = False  # the object may be of a subclass of its owner

    @property
    def needs_confirming(self) -> bool:
        """Say whether a break counts only if some release has the name and is free of it.

        A member or a patched name that every release lacks was never the library's: the code
        provides it in some way that its source does not show.
        """
        return bool(self.owners) or self.kind is UseKind.PATCH


@dataclass(frozen=True)
class Break:
    """One way in which a release fails a need."""

    kind: UseKind
    target: str
    rejection: Rejection | None = None  # why a call is refused; None if the name is missing

    @property
    def symbol(self) -> str:
        return symbol_of(self.target)


@dataclass(frozen=True)
class NeedResult:
    """What one release does with one need."""

    breaks: tuple[Break, ...] = ()
    found: bool = False  # the name is known to be there, whatever its signature

    def confirms(self, suspected: Break) -> bool:
        """Say whether this release has the name, and is free of a break that another one has."""
        return self.found and suspected not in self.breaks


_CANNOT_TELL = NeedResult()
_MET = NeedResult(found=True)


class Judge:
    """Reads one release without running it, and holds needs against it."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.resolver = NameResolver(archive)

    def outcome(self, need: Need) -> NeedResult:
        """Return whether the release meets a need, and each way in which it does not."""
        if not need.owners:
            return self._judge_target(need)
        if need.kind is UseKind.IMPORT:
            return self._judge_star_import(need)
        return self._judge_member(need)

    def _judge_star_import(self, need: Need) -> NeedResult:
        """Judge a name that one of several `from module import *` has to give."""
        modules = [owner or "" for owner in need.owners]
        if not all(map(self.archive.has, modules)):
            return _CANNOT_TELL  # the import statement itself is reported
        answers = [self.resolver.through_star(module, need.name) for module in modules]
        if all(isinstance(answer, Missing) for answer in answers):
            return _missing(UseKind.IMPORT, f"{modules[0]}:{need.name}")
        return _MET

    def _judge_target(self, need: Need) -> NeedResult:
        """Judge something that the code reaches by name, and may call or patch."""
        resolver = self.resolver
        if need.imported and isinstance(resolver.find(need.imported), Missing):
            return _CANNOT_TELL  # the import statement itself is reported
        answer = resolver.find(need.name)
        if isinstance(answer, Missing):
            return _missing_target(need, answer)
        if isinstance(answer, Unknown):
            return _CANNOT_TELL

        owner = resolver.find(owner_of(need.name))
        if need.signature and isinstance(owner, Found) and isinstance(owner.thing, Class):
            ancestors = list(classes(resolver.lineage(owner)))
            calls = calls_of_method(name_of(need.name), ancestors, as_layer=True)
            return _judge_replacement(UseKind.PATCH, need.name, need.signature, calls)
        if isinstance(answer.thing, Class):
            constructor = resolver.constructor(resolver.lineage(answer))
            return self._judge_call(need.name, constructor, need.call, bound=True)
        # Reached through its class, a method is bound only if it is a class method.
        is_bound = isinstance(answer.thing, Signature) and answer.thing.binding == "class"
        return self._judge_call(need.name, answer.thing, need.call, bound=is_bound)

    def _judge_member(self, need: Need) -> NeedResult:
        """Judge an attribute of an object, which the code reads, calls or overrides."""
        lineage = self.resolver.lineage_of(need.owners)
        owner = self._first_known(need.owners)
        target = extended(owner or ":", need.name)
        answer = self.resolver.member(lineage, need.name, instance=True)

        if need.signature:
            if isinstance(answer, Unknown) or owner is None:
                return _CANNOT_TELL
            calls = calls_of_method(need.name, list(classes(lineage)), replaced=need.replaced)
            return _judge_replacement(UseKind.OVERRIDE, target, need.signature, calls)
        if need.name == "__init__":
            constructor = self.resolver.constructor(lineage)
            if constructor is None:
                return _CANNOT_TELL
            return self._judge_call(target, constructor, need.call, bound=True)
        if isinstance(answer, Unknown):
            return _CANNOT_TELL
        if isinstance(answer, Missing):
            if self._may_have_anyway(need, lineage):
                return _CANNOT_TELL
            return _missing(need.kind, target)

        if need.subclassed:
            return _MET  # a subclass may take other arguments, so the call is not judged
        is_bound = isinstance(answer.thing, Signature) and answer.thing.binding != "static"
        return self._judge_call(target, answer.thing, need.call, bound=is_bound)

    def _first_known(self, owners: Iterable[str | None]) -> str | None:
        """Return the first of the classes that this release has. A break is named after it."""
        for owner in owners:
            if owner and isinstance(self.resolver.find(owner), Found):
                return owner
        return None

    def _judge_call(
        self, target: str, callee: object, call: Call | None, *, bound: bool
    ) -> NeedResult:
        """Judge the code's call, if it makes one, of something that the release has."""
        signature = self.resolver.unwrapped(callee) if isinstance(callee, Signature) else None
        if signature is None or call is None:
            return _MET
        return _found_with(UseKind.CALL, target, signature.rejections(call, bound=bound))

    def _may_have_anyway(self, need: Need, lineage: Lineage) -> bool:
        """Say whether an object may have an attribute that its class does not define."""
        # A config stores any setting that it is given, but a setting is never a method.
        stores_settings = any(ancestor.stores_any_keyword for _, ancestor in classes(lineage))
        if stores_settings and not need.call:
            return True
        return need.subclassed and self._subclass_may_have(lineage[0].target, need.name)

    def _subclass_may_have(self, base: str | None, name: str) -> bool:
        """Say whether a subclass of `base` in this release, or a mixin, may define an attribute."""
        modules = self._modules_to_search(base, name)
        for module in modules[:_MOST_MODULES_SEARCHED]:
            for class_name, definition in self.archive.module(module).definitions.items():
                if not (isinstance(definition, Class) and definition.has(name)):
                    continue
                lineage = self.resolver.lineage(Found(f"{module}:{class_name}", definition))
                is_subclass = any(ancestor.target == base for ancestor in lineage)
                if is_subclass or class_name.endswith("Mixin"):
                    return True
        return len(modules) > _MOST_MODULES_SEARCHED  # it may be in one that was not searched

    def _modules_to_search(self, base: str | None, name: str) -> list[str]:
        """Return the modules that may give subclasses of `base` an attribute, shared ones first."""
        class_name = (base or "").rpartition(":")[2]
        mentioning_class = set(self.archive.mentioning(class_name))
        mentioning_name = self.archive.mentioning(name)
        shared = [module for module in mentioning_name if ".models." not in module]
        # One model's module holds no mixins for other models, so it must name the class.
        of_models = [
            module
            for module in mentioning_name
            if ".models." in module and module in mentioning_class
        ]
        return [*shared, *of_models]


def _missing(kind: UseKind, target: str) -> NeedResult:
    return NeedResult((Break(kind, target),))


def _missing_target(need: Need, answer: Missing) -> NeedResult:
    """Report an import by its whole name, and anything else by the first name that is missing."""
    if need.kind is UseKind.IMPORT:
        return _missing(UseKind.IMPORT, need.name)
    if need.kind is UseKind.PATCH and answer.target != need.name:
        # The code fails on its way to the patched name, while it reads an attribute.
        return _missing(UseKind.ATTRIBUTE, answer.target)
    return _missing(need.kind, answer.target)


def _judge_replacement(
    kind: UseKind, target: str, signature: Signature, library_calls: Iterable[Call]
) -> NeedResult:
    """Judge whether the code's override or patch accepts the calls that the library makes."""
    bound = signature.binding != "static"
    rejections = [
        rejection for call in library_calls for rejection in signature.rejections(call, bound=bound)
    ]
    return _found_with(kind, target, dict.fromkeys(rejections))


def _found_with(kind: UseKind, target: str, rejections: Iterable[Rejection]) -> NeedResult:
    return NeedResult(tuple(Break(kind, target, rejection) for rejection in rejections), found=True)
