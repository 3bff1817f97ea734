"""What a module defines, as far as its source tells.

A target, such as `transformers.cache_utils:Cache.update`, is a module and a path inside it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Definition: TypeAlias = "Signature | Class | None"  # None: it exists, and that is all we know
AS_PART = "()"  # in Class.calls: how the layer that holds it calls it


def symbol_of(target: str) -> str:
    return target.replace(":", ".").rstrip(".")


def extended(target: str, *names: str) -> str:
    module, _, path = target.partition(":")
    return f"{module}:{'.'.join(filter(None, [path, *names]))}"


@dataclass(frozen=True, slots=True)
class Call:
    """`more` says that it also passes `*args` or `**kwargs`."""

    positional: int = 0
    keywords: tuple[str, ...] = ()
    more: bool = False


@dataclass(frozen=True, slots=True)
class Rejection:
    kind: Literal["keyword", "too-many", "required"]
    argument: str = ""


@dataclass(frozen=True, slots=True)
class Signature:
    """`wrappers` are the decorators that may change what it takes; `words` their arguments."""

    positional: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    any_positional: bool = False
    any_keyword: bool = False
    binding: Literal["instance", "class", "static"] = "instance"
    wrappers: tuple[str, ...] = ()
    words: frozenset[str] = frozenset()

    def rejections(self, call: Call, *, bound: bool) -> list[Rejection]:
        given = call.positional + bound
        found = [
            Rejection("keyword", name)
            for name in call.keywords
            if not (self.any_keyword or name in self.keywords or name in self.words)
        ]
        if self.wrappers:
            return found
        if given > len(self.positional) and not self.any_positional:
            found.append(Rejection("too-many", str(max(len(self.positional) - bound, 0))))
        if not call.more and not found:
            filled = {*self.positional[:given], *call.keywords}
            found += [Rejection("required", name) for name in self.required if name not in filled]
        return found


@dataclass(frozen=True, slots=True)
class Class:
    bases: tuple[str | None, ...] = ()
    members: dict[str, Definition] = field(default_factory=dict)
    assigned: frozenset[str] = frozenset()  # on instances
    fields: dict[str, bool] | None = None  # of a dataclass: whether each is required
    calls: dict[str, list[tuple[str, Call]]] = field(default_factory=dict)  # method: its callers
    inputs: frozenset[str] = frozenset()  # what its prepare_inputs_for_generation always returns
    suffixes: tuple[str, ...] = ()  # of names that its __getattr__ makes up
    open: bool = False  # it may have any attribute
    settable: bool = False  # its constructor sets attributes by name
    odd_constructor: bool = False


@dataclass(frozen=True, slots=True)
class Module:
    definitions: dict[str, Definition] = field(default_factory=dict)
    references: dict[str, str] = field(default_factory=dict)  # name: target
    stars: tuple[str, ...] = ()
    exported: tuple[str, ...] | None = None
    open: bool = False  # it may have any attribute
    gathers: bool = False  # it exports what the modules below it do
    loader: str | None = None  # the class that stands in for it
    aliases: dict[str, str] = field(default_factory=dict)  # modules with no file: the real ones
    alias_suffixes: tuple[str, ...] = ()
    words: frozenset[str] = frozenset()  # keywords that its decorators may take
