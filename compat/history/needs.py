"""What a code base needs of a library, and whether one release gives it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from compat.history.archive import Archive
from compat.history.model import AS_PART, Call, Class, Rejection, Signature, extended, symbol_of
from compat.history.resolve import Found, Missing, Resolver, Unknown, classes

_MOST_CANDIDATES = 12
_PREPARE = "prepare_inputs_for_generation"


class Kind(str, Enum):
    IMPORT = "import"
    ATTRIBUTE = "attribute"
    CALL = "call"
    OVERRIDE = "override"
    PATCH = "monkeypatch"
    INHERITED = "inherited"


@dataclass(frozen=True)
class Need:
    """With `owners`, `name` is a member of those classes; else `name` is a target.

    For a star import, `owners` are the modules and `kind` is IMPORT.
    """

    kind: Kind
    name: str
    owners: tuple[str | None, ...] = ()
    imported: str = ""  # the part of the target that an import statement answers for
    call: Call | None = None
    signature: Signature | None = None  # of an override or a patch
    replaced: frozenset[str] = frozenset()  # library methods that never run in this subclass
    subclassed: bool = False  # the object may be of a subclass

    @property
    def needs_witness(self) -> bool:
        """Whether a break counts only if some release has none: else the name is not its own."""
        return bool(self.owners) or self.kind is Kind.PATCH


@dataclass(frozen=True)
class Break:
    kind: Kind
    target: str
    rejection: Rejection | None = None

    @property
    def symbol(self) -> str:
        return symbol_of(self.target)


@dataclass(frozen=True)
class Outcome:
    """`found` says that the name is known to be there, whatever its signature."""

    breaks: tuple[Break, ...] = ()
    found: bool = False

    def is_witness_for(self, other: Break) -> bool:
        return self.found and other not in self.breaks


class Judge:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.resolver = Resolver(archive)

    def outcome(self, need: Need) -> Outcome:
        if need.owners and need.kind is Kind.IMPORT:
            return self._starred(need)
        return self._member(need) if need.owners else self._named(need)

    def _starred(self, need: Need) -> Outcome:
        modules = [each or "" for each in need.owners]
        if not all(map(self.archive.has, modules)):
            return Outcome()
        answers = [self.resolver.through_star(module, need.name) for module in modules]
        if all(isinstance(each, Missing) for each in answers):
            return Outcome((Break(Kind.IMPORT, f"{modules[0]}:{need.name}"),))
        return Outcome(found=True)

    def _named(self, need: Need) -> Outcome:
        find = self.resolver.find
        if need.imported and isinstance(find(need.imported), Missing):
            return Outcome()
        answer = find(need.name)
        if isinstance(answer, Missing):
            on_the_way = need.kind is Kind.PATCH and answer.target != need.name
            kind = Kind.ATTRIBUTE if on_the_way else need.kind
            return Outcome((Break(kind, need.name if kind is Kind.IMPORT else answer.target),))
        if isinstance(answer, Unknown):
            return Outcome()
        module, _, path = need.name.partition(":")
        owner = find(f"{module}:{path.rpartition('.')[0]}")
        if need.signature and isinstance(owner, Found) and isinstance(owner.thing, Class):
            lineage = self.resolver.lineage(owner)
            calls = _calls_of(path.rpartition(".")[2], lineage, frozenset(), as_part=True)
            return _fitted(Kind.PATCH, need.name, need.signature, calls)
        if isinstance(answer.thing, Class):
            constructor = self.resolver.constructor(self.resolver.lineage(answer))
            return self._called(need.name, constructor, need.call, bound=True)
        is_bound = isinstance(answer.thing, Signature) and answer.thing.binding == "class"
        return self._called(need.name, answer.thing, need.call, bound=is_bound)

    def _member(self, need: Need) -> Outcome:
        lineage = self.resolver.lineage_of(need.owners)
        named = (
            each for each in need.owners if each and isinstance(self.resolver.find(each), Found)
        )
        target = extended(next(named, ":"), need.name)
        answer = self.resolver.member(lineage, need.name, instance=True)
        if need.signature:
            if isinstance(answer, Unknown) or target.startswith(":"):
                return Outcome()
            calls = _calls_of(need.name, lineage, need.replaced, as_part=False)
            return _fitted(Kind.OVERRIDE, target, need.signature, calls)
        if need.name == "__init__":
            constructor = self.resolver.constructor(lineage)
            return (
                self._called(target, constructor, need.call, bound=True)
                if constructor
                else Outcome()
            )
        if isinstance(answer, Missing):
            settable = not need.call and any(each.settable for _, each in classes(lineage))
            if settable or (need.subclassed and self._a_subclass_may_have(lineage, need.name)):
                return Outcome()
            return Outcome((Break(need.kind, target),))
        if isinstance(answer, Unknown):
            return Outcome()
        thing = answer.thing
        is_bound = isinstance(thing, Signature) and thing.binding != "static"
        return self._called(target, thing, None if need.subclassed else need.call, bound=is_bound)

    def _called(self, target: str, thing: object, call: Call | None, *, bound: bool) -> Outcome:
        signature = self.resolver.unwrapped(thing) if isinstance(thing, Signature) else None
        rejections = signature.rejections(call, bound=bound) if signature and call else ()
        return Outcome(tuple(Break(Kind.CALL, target, each) for each in rejections), found=True)

    def _a_subclass_may_have(self, lineage: list[Found | Unknown], name: str) -> bool:
        first = (lineage[0].target or "").rpartition(":")[2]
        near = set(self.archive.mentioning(first))  # a model's own module has no one else's mixins
        modules = [m for m in self.archive.mentioning(name) if m in near or ".models." not in m]
        modules.sort(key=lambda module: ".models." in module)
        for module in modules[:_MOST_CANDIDATES]:
            for each, content in self.archive.module(module).definitions.items():
                if isinstance(content, Class) and name in {*content.members, *content.assigned}:
                    line = self.resolver.lineage(Found(f"{module}:{each}", content))
                    if each.endswith("Mixin") or lineage[0].target in (e.target for e in line):
                        return True
        return len(modules) > _MOST_CANDIDATES


def _calls_of(
    method: str, lineage: list[Found | Unknown], replaced: frozenset[str], *, as_part: bool
) -> Iterator[Call]:
    """How the library calls a method. A subclass's layer is not taken for the library's own."""
    shadowed, ancestors = set(replaced), [each for _, each in classes(lineage)]
    for each in ancestors:
        yield from (call for caller, call in each.calls.get(method, ()) if caller not in shadowed)
        shadowed.update(each.members)
    if method != "forward" or not ancestors:
        return
    if as_part:
        yield from (call for _, call in ancestors[0].calls.get(AS_PART, ()))
    if _PREPARE not in replaced:
        yield from _call_by_generate(lineage)


def _call_by_generate(lineage: list[Found | Unknown]) -> Iterator[Call]:
    """Only for a model that is meant to generate: before 4.52, every model inherits the means."""
    (first, model), *_ = ancestors = list(classes(lineage))
    direct = {each.partition(":")[2] for each in (first, *model.bases) if each}
    definer, content = next(((t, c) for t, c in ancestors if _PREPARE in c.members), ("", model))
    forward = model.members.get("forward")
    if isinstance(forward, Signature) and definer.partition(":")[2] in direct:
        yield Call(keywords=tuple(sorted(content.inputs.intersection(forward.keywords))), more=True)


def _fitted(kind: Kind, target: str, signature: Signature, calls: Iterator[Call]) -> Outcome:
    bound = signature.binding != "static"
    rejections = (each for call in calls for each in signature.rejections(call, bound=bound))
    breaks = tuple(Break(kind, target, each) for each in dict.fromkeys(rejections))
    return Outcome(breaks, found=True)
