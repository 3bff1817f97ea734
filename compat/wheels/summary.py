"""Reads the source of a module into a `Module`, statement by statement as Python would run it."""

import ast
from dataclasses import replace

from compat.wheels import calls, lazy, syntax
from compat.wheels.definitions import define, read_class, read_function
from compat.wheels.model import Class, Definition, Module, module_of
from compat.wheels.syntax import Function, dotted_parts


def summarise(tree: ast.Module, name: str, package: str) -> Module:
    """Return what the module `name` defines. Its relative imports start at `package`."""
    namespace = _Namespace(name, package)
    for node, conditional in syntax.statements(tree.body):
        namespace.read(node, conditional)
    plain = Module(
        definitions=_with_layer_calls(namespace.definitions, tree),
        references=namespace.references,
        star_imports=tuple(namespace.star_imports),
        exported=namespace.exported,
        open=namespace.is_open,
        decorator_keywords=_decorator_keywords(tree),
    )
    return lazy.with_lazy_names(plain, tree, name, package)


class _Namespace:
    """The names of one module, as they stand after the statements that were read so far."""

    def __init__(self, module: str, package: str) -> None:
        self._module = module
        self._package = package
        self.definitions: dict[str, Definition] = {}
        self.references: dict[str, str] = {}
        self.star_imports: list[str] = []
        self.exported: tuple[str, ...] | None = None
        self.is_open = False

    def read(self, node: ast.stmt, conditional: bool) -> None:
        """Apply one statement. The statements nested in it are read by later calls."""
        if lazy.writes_globals(node):
            self.is_open = True
        if isinstance(node, Function):
            self._read_function(node, conditional)
        elif isinstance(node, ast.ClassDef):
            self._read_class(node, conditional)
        elif isinstance(node, syntax.Import):
            self._read_import(node, conditional)
        elif isinstance(node, ast.For | ast.With):
            self._read_header(node)
        elif isinstance(node, ast.Delete) and not conditional:
            self._read_deletion(node)
        elif _is_call_on_all(node):
            self._export(node)
        for left_side, value in syntax.assignments(node):
            self._read_assignment(left_side, value, conditional)

    def _read_function(self, node: Function, conditional: bool) -> None:
        """Define a function, and the globals that it would set if it were called."""
        self._define(node.name, read_function(node, self._module), conditional)
        for statement in node.body:
            if isinstance(statement, ast.Global):
                for name in statement.names:
                    self._define(name, None, conditional=True)

    def _read_class(self, node: ast.ClassDef, conditional: bool) -> None:
        """Define a class. In `class A(A)`, the base is the `A` that was imported before."""
        definition = read_class(node, self._module)
        own_target = f"{self._module}:{node.name}"
        shadowed = self.references.get(node.name)
        bases = tuple(shadowed if base == own_target else base for base in definition.bases)
        self._define(node.name, replace(definition, bases=bases), conditional)

    def _read_import(self, node: ast.Import | ast.ImportFrom, conditional: bool) -> None:
        for name, target in syntax.imported_names(node, self._package):
            if name == "*":
                self.star_imports.append(module_of(target))
            else:
                self._refer(name, target, conditional)

    def _read_header(self, node: ast.For | ast.With) -> None:
        """Define the variables of a `for` or `with`, which outlive its block."""
        for part in [node.target] if isinstance(node, ast.For) else node.items:
            self.definitions.update(dict.fromkeys(syntax.variables_set_in(part)))

    def _read_deletion(self, node: ast.Delete) -> None:
        for deleted in node.targets:
            if isinstance(deleted, ast.Name):
                self.definitions.pop(deleted.id, None)
                self.references.pop(deleted.id, None)

    def _read_assignment(self, left_side: ast.expr, value: ast.expr, conditional: bool) -> None:
        """Apply `Class.member = ...`, `alias = other.name`, or the assignment of any value."""
        parts = dotted_parts(left_side)
        if parts == ["__all__"] and isinstance(value, ast.List | ast.Tuple):
            self._export(value)

        if len(parts) == 2 and isinstance(owner := self.definitions.get(parts[0]), Class):
            owner.members.setdefault(parts[1], None)
            return
        target = syntax.target_of(value, self._module)
        # `name = name.attribute` is no alias: it would refer to itself.
        if len(parts) == 1 and target and dotted_parts(value)[0] != parts[0]:
            self._refer(parts[0], target, conditional)
            return
        for name in syntax.variables_set_in(left_side):
            self._define(name, None, conditional)

    def _export(self, names: ast.AST) -> None:
        self.exported = (*(self.exported or ()), *syntax.strings_in(names))

    def _define(self, name: str, definition: Definition, conditional: bool) -> None:
        """Bind a name to something that is made in this module."""
        if conditional and name in self.references:
            return  # the fallback for an import that may fail; the import says more
        self.references.pop(name, None)
        define(self.definitions, name, definition, conditional=conditional)

    def _refer(self, name: str, target: str, conditional: bool) -> None:
        """Bind a name to something that is made elsewhere."""
        is_unclaimed = name not in self.references and self.definitions.get(name) is None
        if is_unclaimed or not conditional:
            self.definitions.pop(name, None)
            self.references[name] = target
        elif name in self.references and self.references[name] != target:
            # Two branches import different things, so we only know that the name exists.
            del self.references[name]
            self.definitions[name] = None


def _is_call_on_all(node: ast.stmt) -> bool:
    """Say whether a statement is a call such as `__all__.extend([...])`."""
    if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
        return False
    return dotted_parts(node.value.func)[:1] == ["__all__"]


def _with_layer_calls(
    definitions: dict[str, Definition], tree: ast.Module
) -> dict[str, Definition]:
    """Add to each class how the other classes of its module call it as a layer."""
    classes = {name: thing for name, thing in definitions.items() if isinstance(thing, Class)}
    layers = {
        name: replace(classes[name], layer_calls=tuple(layer_calls))
        for name, layer_calls in calls.layer_calls(tree, set(classes)).items()
    }
    return {**definitions, **layers}


def _decorator_keywords(tree: ast.Module) -> frozenset[str]:
    """Return the strings that a decorator of this module may take out of its `**kwargs`.

    This errs on the side of too many: it is every identifier that any function here quotes.
    """
    functions = [node for node in tree.body if isinstance(node, Function)]
    has_decorator = any(
        isinstance(statement, Function) for function in functions for statement in function.body
    )
    if not has_decorator:
        return frozenset()
    quoted = (text for function in functions for text in syntax.strings_in(function))
    return frozenset(text for text in quoted if text.isidentifier())
