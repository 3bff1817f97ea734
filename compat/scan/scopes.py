"""Works out what the variables of scanned code stand for."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from compat.wheels import syntax
from compat.wheels.model import extended
from compat.wheels.syntax import Function, dotted_parts, last_name

# A target that ends in a class's name. The `Auto...` factories return objects of other classes.
_CONCRETE_CLASS = re.compile(r"[:.](?!Auto)[A-Z]\w*$")
# The name of a class that exists to be subclassed. One plain word, like `Cache`, is such a name.
_BASE_CLASS_NAME = re.compile("Pre[Tt]rained|Mixin|Base|^[A-Z][a-z]+$")


@dataclass(frozen=True)
class DottedName:
    """A name for a module, class or function."""

    target: str
    imported: str  # the start of `target` that an import statement gave


@dataclass(frozen=True)
class Instance:
    """An object of the class at `target`."""

    target: str
    exact: bool = True  # False if it may be of a subclass
    is_self: bool = False  # it is the `self` in a method of one of the project's classes


Meaning = DottedName | Instance | None
# None means that we cannot tell. A key such as "self.model" stands for an attribute.
Scope = dict[str, Meaning]


def reference(node: ast.AST, scope: Scope) -> DottedName | None:
    """Return what a dotted name refers to, if it starts at a module, class or function."""
    parts = dotted_parts(node)
    start = scope.get(parts[0]) if parts else None
    if not isinstance(start, DottedName):
        return None
    return DottedName(extended(start.target, *parts[1:]), start.imported)


def of_module(tree: ast.Module, module: str, package: str) -> Scope:
    """Return the global variables of a module whose relative imports start at `package`."""
    return _of_body(tree.body, outer={}, parameters={}, module=module, package=package)


def of_function(node: Function, outer: Scope, parameters: Scope, package: str) -> Scope:
    """Return the variables that the body of a function sees."""
    return _of_body(node.body, outer, parameters, module=None, package=package)


def _of_body(
    body: list[ast.stmt], outer: Scope, parameters: Scope, module: str | None, package: str
) -> Scope:
    """Return one scope for a whole body. A name bound to two different things stands for neither.

    `module` is None inside a function, whose own classes and functions have no target.
    """
    scope = {**outer, **parameters}
    bound_here = set(parameters)
    for node, _ in syntax.statements(body):
        for name, meaning in _bound_by(node, scope, module, package):
            is_ambiguous = name in bound_here and scope[name] != meaning
            scope[name] = None if is_ambiguous else meaning
            bound_here.add(name)
    return scope


def _bound_by(
    node: ast.stmt, scope: Scope, module: str | None, package: str
) -> Iterator[tuple[str, Meaning]]:
    """Yield each variable that one statement binds, with what it then stands for."""
    if isinstance(node, ast.If) and syntax.is_type_checking(node.test):
        # These imports never run, but annotations use their names.
        for statement in node.body:
            yield from _bound_by(statement, scope, module, package)
    elif isinstance(node, syntax.Import):
        yield from _imported(node, package).items()
    elif isinstance(node, Function | ast.ClassDef):
        target = f"{module}:{node.name}"
        yield node.name, DottedName(target, target) if module else None
    elif isinstance(node, ast.For | ast.AsyncFor):
        yield from _unknown_variables(node.target)
    elif isinstance(node, ast.With | ast.AsyncWith):
        for item in node.items:
            yield from _unknown_variables(item)
    else:
        yield from _assigned_by(node, scope)


def _imported(node: ast.Import | ast.ImportFrom, package: str) -> Scope:
    names = syntax.imported_names(node, package)
    return {name: DottedName(target, imported=target) for name, target in names}


def _unknown_variables(tree: ast.AST) -> list[tuple[str, None]]:
    return [(name, None) for name in syntax.variables_set_in(tree)]


def _assigned_by(node: ast.stmt, scope: Scope) -> Iterator[tuple[str, Meaning]]:
    for left_side, value in syntax.assignments(node):
        if syntax.is_none(value):
            continue  # `X = None` is the usual fallback of an optional import
        if isinstance(left_side, ast.Name):
            yield left_side.id, _meaning_of(value, scope)
        else:
            yield from _unknown_variables(left_side)


def _meaning_of(value: ast.expr, scope: Scope) -> Meaning:
    """Return what a dotted name, `Class(...)` or `Class.from_pretrained(...)` evaluates to."""
    if not isinstance(value, ast.Call):
        return reference(value, scope)
    callee = reference(value.func, scope)
    if callee is None:
        return None
    owner, _, method = callee.target.rpartition(".")
    if method.startswith("from_") and _CONCRETE_CLASS.search(owner):
        return Instance(owner, exact=False)
    # The callee may be a function. No attribute of that is ever judged to be missing.
    return Instance(callee.target)


def named_parameters(node: Function) -> list[ast.arg]:
    """Return the parameters of a function, apart from `*args` and `**kwargs`."""
    return [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]


def of_parameters(node: Function, outer: Scope) -> Scope:
    """Return what the parameters of a function stand for, going by their annotations."""
    scope: Scope = {starred.arg: None for starred in (node.args.vararg, node.args.kwarg) if starred}
    for parameter in named_parameters(node):
        scope[parameter.arg] = _annotated_instance(parameter.annotation, outer)
    # A function with an annotated `self` is written to be patched into that class.
    if isinstance(annotated_self := scope.get("self"), Instance):
        scope["self"] = _self_of_patch(annotated_self.target)
    return scope


def _annotated_instance(annotation: ast.expr | None, scope: Scope) -> Instance | None:
    """Return the object that `X`, `"X"`, `Optional[X]` or `X | None` describes."""
    if annotation is None:
        return None
    if isinstance(annotation, ast.Subscript) and last_name(annotation) == "Optional":
        annotation = annotation.slice
    elif isinstance(annotation, ast.BinOp) and syntax.is_none(annotation.right):
        annotation = annotation.left
    quoted = syntax.string_value(annotation)
    if quoted and quoted.isidentifier():
        annotation = ast.Name(quoted)
    named_class = reference(annotation, scope)
    return Instance(named_class.target, exact=False) if named_class else None


def _self_of_patch(patched_class: str) -> Instance:
    """Return the `self` of a patch: of exactly the patched class, unless that is a base class."""
    class_name = re.split("[:.]", patched_class)[-1]
    return Instance(patched_class, exact=not _BASE_CLASS_NAME.search(class_name))


def narrowed_by(condition: ast.expr, scope: Scope) -> Scope:
    """Return what the `isinstance` tests in a condition establish, where the condition holds."""
    tests = [condition]
    if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
        tests = condition.values
    narrowed: Scope = {}
    for test in tests:
        if isinstance(test, ast.Call) and last_name(test) == "isinstance" and len(test.args) == 2:
            subject = ".".join(dotted_parts(test.args[0]))
            if subject not in ("", "self"):
                narrowed[subject] = _annotated_instance(test.args[1], scope)
    return narrowed


def attributes_of_self(class_node: ast.ClassDef, scope: Scope) -> Scope:
    """Return what each `self.x` stands for, if the class only sets it to one kind of object."""
    attributes: Scope = {}
    for node in ast.walk(class_node):
        for left_side, value in syntax.assignments(node):
            parts = dotted_parts(left_side)
            if parts[:-1] != ["self"]:
                continue
            key = ".".join(parts)
            meaning = _meaning_of(value, scope)
            is_ambiguous = key in attributes and attributes[key] != meaning
            is_known = isinstance(meaning, Instance) and not is_ambiguous
            attributes[key] = meaning if is_known else None
    return attributes


def selves_of_patches(tree: ast.Module, scope: Scope, package: str) -> dict[str, Instance | None]:
    """Return what `self` is in each function that a `Class.method = function` puts in place."""
    scope = dict(scope)
    selves: dict[str, Instance | None] = {}
    for node in ast.walk(tree):
        if isinstance(node, syntax.Import):
            # A patch is often applied by a function that imports the class for itself.
            scope.update(_imported(node, package))
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Name):
            patched_class = _class_patched_by(node.targets[0], scope)
            if patched_class is None:
                continue
            function = node.value.id
            # One function for several classes may tell them apart in ways that we cannot see.
            selves[function] = None if function in selves else _self_of_patch(patched_class.target)
    return selves


def _class_patched_by(left_side: ast.expr, scope: Scope) -> DottedName | None:
    """Return the class in `Class.method = ...`. A capital letter tells a class from a module."""
    if isinstance(left_side, ast.Attribute) and last_name(left_side.value)[:1].isupper():
        return reference(left_side.value, scope)
    return None


def all_names_bound_in(tree: ast.AST) -> set[str]:
    """Return every variable, parameter, function and class of a tree, at whatever depth."""
    names = set(syntax.variables_set_in(tree))
    for node in ast.walk(tree):
        if name := getattr(node, "arg", None) or getattr(node, "name", None):
            names.add(name)
    return names
