"""Reads a module's source into what it defines."""

import ast
from dataclasses import replace

from compat.history import lazy, syntax
from compat.history.definitions import calls_of_parts, define, read_class, read_function, target_of
from compat.history.model import AS_PART, Class, Definition, Module
from compat.history.syntax import Function, chain, last_name


def summarise(tree: ast.Module, name: str, package: str) -> Module:
    """`package` is where its relative imports start."""
    reader = _Reader(name, package)
    steps = list(syntax.statements(tree.body))
    for node, branch in steps:
        reader.read(node, branch=branch)
    classes = {k: v for k, v in reader.definitions.items() if isinstance(v, Class)}
    for kind, call in calls_of_parts(tree, set(classes)):
        classes[kind].calls.setdefault(AS_PART, []).append(("", call))
    plain = Module(
        reader.definitions,
        reader.references,
        tuple(reader.stars),
        None if reader.exported is None else tuple(reader.exported),
        open=reader.open,
        words=_decorator_words(tree),
    )
    return _with_lazy_names(plain, tree, [node for node, _ in steps], name, package)


class _Reader:
    def __init__(self, name: str, package: str) -> None:
        self.name, self.package = name, package
        self.definitions: dict[str, Definition] = {}
        self.references: dict[str, str] = {}
        self.stars: list[str] = []
        self.exported: list[str] | None = None
        self.open = False

    def read(self, node: ast.stmt, *, branch: bool) -> None:
        self.open = self.open or lazy.writes_globals(node)
        if isinstance(node, Function):
            self._define(node.name, read_function(node, self.name), branch)
            shared = (each for each in node.body if isinstance(each, ast.Global))
            for name in (name for each in shared for name in each.names):
                self._define(name, None, True)
        elif isinstance(node, ast.ClassDef):
            self._define(node.name, self._class(node), branch)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, target in syntax.bindings(node, self.package):
                if name == "*":
                    self.stars.append(target.partition(":")[0])
                else:
                    self._refer(name, target, branch)
        elif isinstance(node, ast.For | ast.With):
            for each in [node.target] if isinstance(node, ast.For) else node.items:
                self.definitions.update(dict.fromkeys(syntax.bound_by(each)))
        elif isinstance(node, ast.Delete) and not branch:
            for name in (each.id for each in node.targets if isinstance(each, ast.Name)):
                self.definitions.pop(name, None)
                self.references.pop(name, None)
        elif isinstance(node, ast.Expr) and chain(getattr(node.value, "func", node))[:1] == [
            "__all__"
        ]:
            self.exported = [*(self.exported or ()), *syntax.strings(node)]
        for assigned in syntax.targets(node):
            self._assign(assigned, getattr(node, "value", node), branch)

    def _class(self, node: ast.ClassDef) -> Class:
        """In `class A(A)` the base is the earlier A."""
        read = read_class(node, self.name)
        itself, earlier = f"{self.name}:{node.name}", self.references.get(node.name)
        return replace(read, bases=tuple(earlier if b == itself else b for b in read.bases))

    def _assign(self, target: ast.expr, value: ast.AST, branch: bool) -> None:
        names = chain(target)
        if names == ["__all__"] and isinstance(value, ast.List | ast.Tuple):
            self.exported = [*(self.exported or ()), *syntax.strings(value)]
        if len(names) == 2 and isinstance(owner := self.definitions.get(names[0]), Class):
            owner.members.setdefault(names[1], None)
        elif len(names) == 1 and chain(value)[:1] not in ([], names):
            self._refer(names[0], target_of(value, self.name) or "", branch)
        else:
            for name in syntax.bound_by(target):
                self._define(name, None, branch)

    def _define(self, name: str, definition: Definition, branch: bool) -> None:
        if not (branch and name in self.references):
            self.references.pop(name, None)
            define(self.definitions, name, definition, branch=branch)

    def _refer(self, name: str, target: str, branch: bool) -> None:
        if not branch or (name not in self.references and self.definitions.get(name) is None):
            self.definitions.pop(name, None)
            self.references[name] = target
        elif self.references.get(name, target) != target:
            del self.references[name]
            self.definitions[name] = None


def _decorator_words(tree: ast.Module) -> frozenset[str]:
    functions = [node for node in tree.body if isinstance(node, Function)]
    if not any(isinstance(inner, Function) for node in functions for inner in node.body):
        return frozenset()
    return frozenset(t for node in functions for t in syntax.strings(node) if t.isidentifier())


def _with_lazy_names(
    plain: Module, tree: ast.Module, body: list[ast.stmt], name: str, package: str
) -> Module:
    listed = lazy.structure(body, package)
    if stand_in := next(filter(None, map(lazy.stand_in, body)), None):
        values = (getattr(node, "value", node) for node in body if isinstance(node, ast.Assign))
        gathers = any(
            last_name(each) == "define_import_structure" for each in (*values, *stand_in.args)
        )
        extra = [text for each in stand_in.keywords for text in syntax.strings(each)]
        aliases, suffixes = lazy.module_aliases(body, name) if "." not in name else ({}, set())
        return Module(
            dict.fromkeys(extra),
            listed or _for_type_checkers(tree, package),
            open=not (listed or gathers or "_import_structure" in syntax.names(stand_in)),
            gathers=gathers,
            loader=plain.references.get(last_name(stand_in)),
            aliases=aliases,
            alias_suffixes=tuple(sorted(suffixes)),
        )
    if "__getattr__" not in {*plain.definitions, *plain.references}:
        return plain
    fallback = next((n for n in body if isinstance(n, Function) and n.name == "__getattr__"), None)
    served = lazy.served_by(fallback, body) if fallback else [] if listed else None
    references = {**(listed or _for_type_checkers(tree, package)), **plain.references}
    unlisted = (each for each in served or () if each not in references)
    return replace(
        plain,
        definitions={**dict.fromkeys(unlisted), **plain.definitions},
        references=references,
        open=plain.open or served is None,
    )


def _for_type_checkers(tree: ast.Module, package: str) -> dict[str, str]:
    """A lazy module repeats its names there."""
    blocks = (n for n in tree.body if isinstance(n, ast.If) and syntax.is_type_checking(n.test))
    return {
        name: target
        for block in blocks
        for node in block.body
        if isinstance(node, ast.ImportFrom)
        for name, target in syntax.bindings(node, package)
        if name != "*"
    }
