"""Describes what a module defines, as far as its source tells.

A `target` has the format "module:path", as in `transformers.cache_utils:Cache.update`. The path of
a module is empty: `transformers:`.

These objects are pickled into the cache. If you change one, raise `READER_VERSION` in `memo.py`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

# What a name is defined as. None means that it exists, and that no more is known of it.
Definition: TypeAlias = "Signature | Class | None"
# What Python passes as a method's first argument: the instance, the class, or nothing.
Binding: TypeAlias = Literal["instance", "class", "static"]


def module_of(target: str) -> str:
    """Return the module of a target: `a.b` for `a.b:C.d`."""
    return target.partition(":")[0]


def path_of(target: str) -> str:
    """Return the path inside the module: `C.d` for `a.b:C.d`."""
    return target.partition(":")[2]


def name_of(target: str) -> str:
    """Return the last name of the path: `d` for `a.b:C.d`. It is empty for a module."""
    return path_of(target).rpartition(".")[2]


def owner_of(target: str) -> str:
    """Return the target of the class or module that holds the name: `a.b:C` for `a.b:C.d`."""
    owner_path = path_of(target).rpartition(".")[0]
    return f"{module_of(target)}:{owner_path}"


def symbol_of(target: str) -> str:
    """Return a target as a dotted name: `a.b.C.d` for `a.b:C.d`."""
    return target.replace(":", ".").rstrip(".")


def extended(target: str, *names: str) -> str:
    """Return the target that is reached by taking these attributes, one after another."""
    module, _, path = target.partition(":")
    longer_path = ".".join(filter(None, [path, *names]))
    return f"{module}:{longer_path}"


@dataclass(frozen=True, slots=True)
class Call:
    """The arguments that one call passes."""

    positional: int = 0
    keywords: tuple[str, ...] = ()
    more: bool = False  # it also passes `*args` or `**kwargs`, whose content is not known


@dataclass(frozen=True, slots=True)
class CallSite:
    """A call that a class makes to one of its own methods."""

    caller: str  # the method in which the call stands
    call: Call


@dataclass(frozen=True, slots=True)
class Rejection:
    """One reason why Python would refuse a call with a `TypeError`.

    `argument` is the unknown keyword or the required parameter. For "too-many" it is the largest
    number of positional arguments that the function takes.
    """

    kind: Literal["keyword", "too-many", "required"]
    argument: str = ""


@dataclass(frozen=True, slots=True)
class Signature:
    """The parameters of a function or method."""

    positional: tuple[str, ...] = ()  # those that can be given by position
    keywords: tuple[str, ...] = ()  # those that can be given by name
    required: tuple[str, ...] = ()
    any_positional: bool = False  # it takes `*args`
    any_keyword: bool = False  # it takes `**kwargs`
    binding: Binding = "instance"
    # The targets of the decorators that may change what it takes; "" for one that has no name.
    wrappers: tuple[str, ...] = ()
    # The strings given to those decorators. Each may be a further keyword that the function takes,
    # as with `@deprecate_kwarg("tokenizer")`.
    words: frozenset[str] = frozenset()

    def rejections(self, call: Call, *, bound: bool) -> list[Rejection]:
        """Return why a call would be refused. If `bound`, Python adds `self` or `cls` to it."""
        rejections = [
            Rejection("keyword", keyword) for keyword in call.keywords if not self._takes(keyword)
        ]
        if self.wrappers:
            # A decorator may add or drop arguments, so counting them proves nothing.
            return rejections

        implicit = 1 if bound else 0
        given = call.positional + implicit
        if given > len(self.positional) and not self.any_positional:
            limit = max(len(self.positional) - implicit, 0)
            rejections.append(Rejection("too-many", str(limit)))
        if rejections or call.more:
            # Python stops at the first fault, and `**kwargs` may hold whatever seems to be absent.
            return rejections

        filled = {*self.positional[:given], *call.keywords}
        return [Rejection("required", name) for name in self.required if name not in filled]

    def _takes(self, keyword: str) -> bool:
        return self.any_keyword or keyword in self.keywords or keyword in self.words


@dataclass(frozen=True, slots=True)
class Class:
    """What the body of one class defines. What it inherits is found by `NameResolver`."""

    # The targets of its bases; None for a base that is computed.
    bases: tuple[str | None, ...] = ()
    members: dict[str, Definition] = field(default_factory=dict)
    instance_attributes: frozenset[str] = frozenset()
    # For a dataclass, whether each field is required. None for any other class.
    dataclass_fields: dict[str, bool] | None = None
    # For each method, where the class calls it on `self`. An override must accept these calls.
    self_calls: dict[str, list[CallSite]] = field(default_factory=dict)
    # For a layer of a model, how the layers that hold it call it.
    layer_calls: tuple[Call, ...] = ()
    # The keys that its `prepare_inputs_for_generation` always returns.
    generation_inputs: frozenset[str] = frozenset()
    # The endings of the names that its `__getattr__` makes up.
    made_up_suffixes: tuple[str, ...] = ()
    # It may have any attribute, because it has a `__getattr__` or a metaclass.
    open: bool = False
    # Its constructor turns any keyword into an attribute, as a transformers config does.
    stores_any_keyword: bool = False
    # Something else than `__init__` may decide which arguments its constructor takes.
    has_opaque_constructor: bool = False

    def has(self, name: str) -> bool:
        """Say whether this class itself gives its instances an attribute of this name."""
        return name in self.members or name in self.instance_attributes


@dataclass(frozen=True, slots=True)
class Module:
    """The names that one module gives to those who import it."""

    definitions: dict[str, Definition] = field(default_factory=dict)
    # Names that stand for something defined elsewhere, such as imports, with their targets.
    references: dict[str, str] = field(default_factory=dict)
    # The modules in its `from ... import *` statements.
    star_imports: tuple[str, ...] = ()
    # Its `__all__`, if it has one.
    exported: tuple[str, ...] | None = None
    # It may have any attribute: it is compiled, unreadable, or makes names up as it runs.
    open: bool = False
    # It also gives every name that a module below it exports.
    gathers_exports: bool = False
    # The target of the class whose instance replaces this module in `sys.modules`.
    stand_in: str | None = None
    # The modules that it registers without a file, each with the real module behind it.
    aliases: dict[str, str] = field(default_factory=dict)
    # Endings such as `_fast` that it appends to real modules' names, to register more aliases.
    alias_suffixes: tuple[str, ...] = ()
    # Keywords that a decorator defined here may add to the function that it wraps.
    decorator_keywords: frozenset[str] = frozenset()
