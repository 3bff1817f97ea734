"""What the names in a scanned function stand for."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from compat.history import syntax
from compat.history.model import extended
from compat.history.syntax import Function, chain, last_name


@dataclass(frozen=True)
class Reference:
    """`imported` is the part of `target` that an import statement gave."""

    target: str
    imported: str


@dataclass(frozen=True)
class Instance:
    """Of the class at `target`, or, unless `exact`, of a subclass."""

    target: str
    exact: bool = True
    is_self: bool = False


Binding = Reference | Instance | None
Scope = dict[str, Binding]


def reference(node: ast.AST, scope: Scope) -> Reference | None:
    names = chain(node)
    start = scope.get(names[0]) if names else None
    if not isinstance(start, Reference):
        return None
    return Reference(extended(start.target, *names[1:]), start.imported)


def annotated(annotation: ast.expr | None, scope: Scope) -> Instance | None:
    """For `X`, `Optional[X]` and `X | None`."""
    if isinstance(annotation, ast.Subscript) and last_name(annotation) == "Optional":
        annotation = annotation.slice
    elif isinstance(annotation, ast.BinOp) and getattr(annotation.right, "value", 0) is None:
        annotation = annotation.left
    if annotation and (text := syntax.text_of(annotation)) and text.isidentifier():
        annotation = ast.Name(text)
    found = reference(annotation, scope) if annotation else None
    return Instance(found.target, exact=False) if found else None


def as_self(target: str) -> Instance:
    """The `self` of a patch is of the patched class, unless that one exists to be subclassed."""
    name = re.split("[:.]", target)[-1]
    return Instance(target, exact=not re.search("Pre[Tt]rained|Mixin|Base|^[A-Z][a-z]+$", name))


def narrowed(test: ast.expr, scope: Scope) -> Scope:
    """What `isinstance` tests establish, when `test` holds."""
    joined = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)
    found: Scope = {}
    for each in test.values if joined and isinstance(test, ast.BoolOp) else [test]:
        if isinstance(each, ast.Call) and last_name(each) == "isinstance" and len(each.args) == 2:
            subject = ".".join(chain(each.args[0]))
            if subject not in ("", "self"):
                found[subject] = annotated(each.args[1], scope)
    return found


def value_of(node: ast.AST, scope: Scope) -> Binding:
    if isinstance(node, ast.Call):
        made = reference(node.func, scope)
        owner, _, method = made.target.rpartition(".") if made else ("", "", "")
        if method.startswith("from_") and re.search(r"[:.](?!Auto)[A-Z]\w*$", owner):
            return Instance(owner, exact=False)
        return Instance(made.target) if made else None
    return reference(node, scope)


def of_body(body: list[ast.stmt], outer: Scope, given: Scope, module: str, package: str) -> Scope:
    """A name that is bound to two different things stands for neither.

    `module` is empty inside a function, whose classes cannot be looked up.
    """
    scope = {**outer, **given}
    seen = set(given)
    for node, _ in syntax.statements(body):
        for name, binding in _bound(node, scope, module, package):
            scope[name] = None if name in seen and scope[name] != binding else binding
            seen.add(name)
    return scope


def _bound(
    node: ast.stmt, scope: Scope, module: str, package: str
) -> Iterator[tuple[str, Binding]]:
    if isinstance(node, ast.If) and syntax.is_type_checking(node.test):
        for each in node.body:
            yield from _bound(each, scope, module, package)
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield from ((n, Reference(t, t)) for n, t in syntax.bindings(node, package))
    elif isinstance(node, Function | ast.ClassDef):
        own = f"{module}:{node.name}"
        yield node.name, Reference(own, own) if module else None
    elif isinstance(node, ast.For | ast.AsyncFor | ast.With | ast.AsyncWith):
        parts = node.items if isinstance(node, ast.With | ast.AsyncWith) else [node.target]
        yield from ((name, None) for each in parts for name in syntax.bound_by(each))
    value = getattr(node, "value", node)
    # `X = None` is the usual fallback of an optional import.
    if not (isinstance(value, ast.Constant) and value.value is None):
        for target in syntax.targets(node):
            binding = value_of(value, scope) if isinstance(target, ast.Name) else None
            yield from ((name, binding) for name in syntax.bound_by(target))


def parts_of(node: ast.ClassDef, scope: Scope) -> Scope:
    """`self.x`, for each attribute that the class only ever sets to one kind of object."""
    parts: Scope = {}
    for each in ast.walk(node):
        for names in map(chain, syntax.targets(each)):
            if len(names) == 2 and names[0] == "self":
                made = value_of(getattr(each, "value", each), scope)
                known = made if isinstance(made, Instance) else None
                key = ".".join(names)
                parts[key] = known if parts.get(key, known) == known else None
    return parts


def patched_in(tree: ast.Module, scope: Scope, package: str) -> dict[str, Instance | None]:
    """What `self` is in each function that `Class.method = function` puts in place."""
    scope = dict(scope)
    found: dict[str, Instance | None] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            scope.update({n: Reference(t, t) for n, t in syntax.bindings(node, package)})
        elif isinstance(node, ast.Assign) and isinstance(place := node.targets[0], ast.Attribute):
            owner, function = reference(place.value, scope), getattr(node.value, "id", "")
            if owner and last_name(place.value)[:1].isupper():
                # One function for several classes may tell them apart in ways that we cannot see.
                found[function] = None if function in found else as_self(owner.target)
    return found
