"""Finds the keywords that a call passes as `**options`, where `options` has literal keys."""

import ast
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from compat.wheels import syntax
from compat.wheels.model import Call

# These methods leave every key of a dictionary in it.
_KEEPING_METHODS = {"update", "setdefault", "get", "items", "keys", "values", "copy"}


@dataclass(frozen=True)
class Keys:
    """The keys that a dictionary is certain to have."""

    names: tuple[str, ...] = ()
    more: bool = True  # it may have others


def call_of(node: ast.Call, dictionaries: Mapping[str, Keys]) -> Call:
    """Describe the arguments of a call, with the known keys of what it unpacks."""
    call = syntax.call_of(node)
    names = list(call.keywords)
    more = any(isinstance(argument, ast.Starred) for argument in node.args)
    for unpacked in (keyword.value for keyword in node.keywords if keyword.arg is None):
        is_variable = isinstance(unpacked, ast.Name)
        keys = dictionaries.get(syntax.last_name(unpacked)) if is_variable else _keys_of(unpacked)
        names += keys.names if keys else ()
        more = more or keys is None or keys.more
    return replace(call, keywords=tuple(dict.fromkeys(names)), more=more)


def dictionaries_in(scope: ast.Module | syntax.Function) -> dict[str, Keys]:
    """Return the variables of a scope that are set once, to a dictionary that loses no key."""
    literals = {
        left.id: keys
        for statement, _ in syntax.statements(scope.body)
        for left, value in syntax.assignments(statement)
        if isinstance(left, ast.Name) and (keys := _keys_of(value))
    }
    if not literals:
        return {}
    mentions, unpackings, harmless = _count_mentions(scope)
    dictionaries = {}
    for name, keys in literals.items():
        # The one mention that is left is the assignment. Any other may take a key away.
        if mentions[name] - unpackings[name] - harmless[name] == 1:
            dictionaries[name] = replace(keys, more=keys.more or harmless[name] > 0)
    return dictionaries


def _count_mentions(scope: ast.AST) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """Count each variable's mentions: all, those as `**name`, and others that remove no key."""
    mentions, unpackings, harmless = Counter[str](), Counter[str](), Counter[str]()
    for node in ast.walk(scope):
        match node:
            case ast.Name(id=name) | ast.arg(arg=name):
                mentions[name] += 1
            case ast.keyword(arg=None, value=ast.Name(id=name)):
                unpackings[name] += 1
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Load() | ast.Store()):
                harmless[name] += 1
            case ast.Attribute(value=ast.Name(id=name), attr=method) if method in _KEEPING_METHODS:
                harmless[name] += 1
    return mentions, unpackings, harmless


def _keys_of(value: ast.expr) -> Keys | None:
    """Return the keys of `{"a": 1}` or `dict(a=1)`, or None for any other expression."""
    match value:
        case ast.Dict(keys=keys):
            names = [syntax.string_value(key) for key in keys]
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
            names = [keyword.arg for keyword in keywords]
        case _:
            return None
    return Keys(tuple(filter(None, names)), more=not all(names))
