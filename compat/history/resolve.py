"""Follows a name through imports, lazy tables and base classes, to what defines it."""

from __future__ import annotations

import abc
import builtins
import collections
import enum
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

from compat.facts import table
from compat.history.model import Class, Module, Signature, extended, symbol_of

_PLAIN_BASES: dict[str, type] = {
    "abc.ABC": abc.ABC,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.UserDict": collections.UserDict,
    "enum.Enum": enum.Enum,
    "typing.Generic": object,
}


class Source(Protocol):
    @property
    def tops(self) -> frozenset[str]: ...
    def has(self, module: str) -> bool: ...
    def module(self, name: str) -> Module: ...
    def exporters(self, package: str, name: str) -> list[str]: ...


@dataclass(frozen=True)
class Found:
    """`target` is where it is defined."""

    target: str
    thing: Module | Class | Signature | None


@dataclass(frozen=True)
class Missing:
    """`target` ends at the first name that is not there."""

    target: str


@dataclass(frozen=True)
class Unknown:
    """`target` is given when it leads into another package."""

    target: str | None = None


Answer: TypeAlias = Found | Missing | Unknown


class Resolver:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._answers: dict[str, Answer | None] = {}
        self._lineages: dict[str, list[Found | Unknown]] = {}

    def find(self, target: str) -> Answer:
        if target not in self._answers:
            self._answers[target] = None  # a cycle finds this
            self._answers[target] = self._find(target)
        return self._answers[target] or Unknown()

    def _find(self, target: str) -> Answer:
        module, _, path = target.partition(":")
        answer, reached = self._module(module), f"{module}:"
        if isinstance(answer, Missing):
            return answer
        for name in filter(None, path.split(".")):
            reached = extended(reached, name)
            if isinstance(answer, Unknown):
                answer = Unknown(answer.target and extended(answer.target, name))
            elif isinstance(answer, Found):
                answer = self.attribute(answer, name)
            if isinstance(answer, Missing):
                return Missing(reached)
        return answer

    def _module(self, name: str) -> Answer:
        top, source = name.partition(".")[0], self.source
        if source.has(name):
            return Found(f"{name}:", source.module(name))
        if top not in source.tops:
            return Unknown(f"{name}:")
        root = source.module(top)
        if source.has(real := root.aliases.get(name, "")):
            return Found(f"{real}:", source.module(real))
        if any(source.has(name.removesuffix(each)) for each in root.alias_suffixes):
            return Unknown()
        return Missing(f"{name}:")

    def attribute(self, owner: Found, name: str, *, instance: bool = False) -> Answer:
        if isinstance(owner.thing, Module):
            return self._in_module(owner.target.partition(":")[0], owner.thing, name)
        if isinstance(owner.thing, Class):
            return self.member(self.lineage(owner), name, instance=instance)
        return Unknown()

    def _in_module(self, module: str, content: Module, name: str) -> Answer:
        here = f"{module}:{name}"
        if name in content.definitions:
            return Found(here, content.definitions[name])
        if (reference := content.references.get(name, here)) != here:
            answer = self.find(reference)
            # The name is bound. If what it stands for cannot be found, the fault is ours.
            return Found(here, None) if isinstance(answer, Missing) else answer
        if content.gathers and (exporters := self.source.exporters(module, name)):
            answer = self.find(f"{exporters[0]}:{name}")
            return Unknown() if isinstance(answer, Missing) else answer
        starred = [self.through_star(each, name) for each in reversed(content.stars)]
        if found := next((each for each in starred if isinstance(each, Found)), None):
            return found
        if not isinstance(submodule := self._module(f"{module}.{name}"), Missing):
            return submodule
        if content.open or any(isinstance(each, Unknown) for each in starred):
            return Unknown()
        return Unknown() if _is_special(name) or self._makes_up(content, name) else Missing(here)

    def through_star(self, module: str, name: str) -> Answer:
        """What `from module import *` gives for a name."""
        owner = self._module(module)
        if not (isinstance(owner, Found) and isinstance(owner.thing, Module)):
            return Unknown()
        listed = owner.thing.exported
        hidden = name.startswith("_") if listed is None else name not in listed
        if hidden and not (owner.thing.loader or owner.thing.open):
            return Missing(f"{module}:{name}")
        return self.find(f"{module}:{name}")

    def _makes_up(self, content: Module, name: str) -> bool:
        """transformers 5 answers for tokenizers and image processors that it no longer has."""
        loader = self.find(content.loader) if content.loader else None
        thing = loader.thing if isinstance(loader, Found) else None
        return isinstance(thing, Class) and name.endswith(thing.suffixes)

    def lineage(self, start: Found) -> list[Found | Unknown]:
        """A class and its ancestors, in the order in which Python searches them."""
        if start.target not in self._lineages and isinstance(start.thing, Class):
            self._lineages[start.target] = [Unknown()]  # a cycle finds this
            self._lineages[start.target] = [start, *self.lineage_of(start.thing.bases)]
        return self._lineages.get(start.target, [Unknown()])

    def lineage_of(self, bases: tuple[str | None, ...]) -> list[Found | Unknown]:
        line = [each for base in bases for each in self._from_base(base)]
        # An ancestor that several bases share comes after them all.
        return list({each.target: each for each in reversed(line)}.values())[::-1]

    def _from_base(self, base: str | None) -> list[Found | Unknown]:
        answer = self.find(base) if base else Unknown()
        if isinstance(answer, Missing):
            name = answer.target.partition(":")[2]
            return [Unknown(f"builtins:{name}" if hasattr(builtins, name) else None)]
        return self.lineage(answer) if isinstance(answer, Found) else [answer]

    def member(self, lineage: list[Found | Unknown], name: str, *, instance: bool) -> Answer:
        doubt = _is_special(name)
        for each in lineage:
            if isinstance(each, Found) and isinstance(each.thing, Class):
                if name in each.thing.members:
                    return Found(extended(each.target, name), each.thing.members[name])
                doubt = doubt or each.thing.open
            elif (foreign := _foreign_names(each.target)) is None or name in foreign:
                return Unknown() if foreign is None else Found(f"{each.target}.{name}", None)
        if instance and (owner := next((t for t, c in classes(lineage) if name in c.assigned), "")):
            return Found(extended(owner, name), None)
        return Unknown() if doubt else Missing(name)

    def constructor(self, lineage: list[Found | Unknown]) -> Signature | None:
        if any(each.odd_constructor for _, each in classes(lineage)):
            return None
        for position, each in enumerate(lineage):
            if not (isinstance(each, Found) and isinstance(each.thing, Class)):
                return None
            if "__init__" in each.thing.members:
                own = each.thing.members["__init__"]
                return own if isinstance(own, Signature) else None
            if each.thing.fields is not None:
                return _of_dataclass(lineage[position:])
        return None

    def unwrapped(self, signature: Signature) -> Signature | None:
        """With the keywords that its decorators may take. None if one cannot be read."""
        words = set(signature.words)
        for wrapper in signature.wrappers:
            answer = self.find(wrapper)
            module = (answer.target or "").partition(":")[0]
            if not isinstance(answer, Found) or not self.source.has(module):
                return None
            words |= self.source.module(module).words
        return replace(signature, words=frozenset(words))


def classes(lineage: list[Found | Unknown]) -> Iterator[tuple[str, Class]]:
    for each in lineage:
        if isinstance(each, Found) and isinstance(each.thing, Class):
            yield each.target, each.thing


def _is_special(name: str) -> bool:
    return name.startswith("__") or name == "mro"


def _foreign_names(target: str | None) -> list[str] | None:
    symbol = symbol_of(target or "").replace("modules.module.", "")
    if row := table("bases").get(symbol):
        return str(row["attributes"]).split()
    plain = _PLAIN_BASES.get(symbol) or vars(builtins).get(symbol.removeprefix("builtins."))
    return [*dir(plain), "name", "value", "data"] if plain else None


def _of_dataclass(lineage: list[Found | Unknown]) -> Signature:
    foreign = (each.target or "" for each in lineage if isinstance(each, Unknown))
    has_more = any(_foreign_names(each) is None and not each.endswith("Mixin") for each in foreign)
    fields: dict[str, bool] = {}
    for _, each in reversed(list(classes(lineage))):
        fields.update(each.fields or {})
    required = tuple(name for name, needed in fields.items() if needed)
    return Signature(("self", *fields), tuple(fields), required, wrappers=("",) * has_more)
