"""Walks one scanned file, and records each use of a library that no guard protects."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from compat.history import syntax
from compat.history.definitions import read_function
from compat.history.model import Call, Signature, extended
from compat.history.needs import Kind, Need
from compat.history.syntax import Function, chain, last_name
from compat.scan import guards, scopes
from compat.scan.ownership import Ownership
from compat.scan.project import File
from compat.scan.scopes import Instance, Reference, Scope


@dataclass(frozen=True)
class Use:
    """`holder` is the top-level function or class that it lies in."""

    need: Need
    line: int
    holder: str


class Walker(ast.NodeVisitor):
    def __init__(self, file: File, ownership: Ownership, tests: guards.Tests) -> None:
        self.uses: list[Use] = []
        self.left_out = 0
        self.supplied: set[str] = set()  # targets that a guarded patch puts back
        # For each name and module that it refers to: whether a version test guards each reference.
        self.reached: dict[str, set[bool]] = defaultdict(set)
        self._file, self._own, self._tests = file, ownership, tests
        self._scope: Scope = {}
        self._guarded: frozenset[Kind] = frozenset()
        self._tested = False
        self._holder = ""
        self._stars: tuple[str, ...] = ()
        self._bound: set[str] = set()
        self._patched: dict[str, Instance | None] = {}
        self._lazy_annotations = False

    def walk(self, tree: ast.Module) -> None:
        file = self._file
        self._scope = scopes.of_body(tree.body, {}, {}, file.module, file.package)
        self._lazy_annotations = self._scope.get("annotations") is not None
        stars = self._own.project.module(file.module).stars
        if stars and all(map(self._own.is_library, stars)):
            self._stars, self._bound = stars, {*dir(builtins), *self._scope, *_all_bound(tree)}
        self._patched = scopes.patched_in(tree, self._scope, file.package)
        self._block(tree.body)

    def _record(self, need: Need | None, node: ast.AST) -> None:
        if need and need.call and Kind.CALL in self._guarded:
            need = Need(
                need.kind, need.name, need.owners, need.imported, subclassed=need.subclassed
            )
        if need and need.kind not in self._guarded:
            is_end = isinstance(node, ast.Attribute)  # a chain may span lines
            line = getattr(node, "end_lineno" if is_end else "lineno", 0)
            self.uses.append(Use(need, line, self._holder))
        elif need:
            self.left_out += 1

    @contextmanager
    def _within(
        self, guarded: Iterable[Kind] = (), scope: Scope | None = None, *, tested: bool = False
    ) -> Iterator[None]:
        before = self._guarded, self._scope, self._tested, self._holder
        self._tested = self._tested or tested
        self._guarded |= guards.EVERYTHING if self._tested else frozenset(guarded)
        self._scope = {**self._scope, **scope} if scope else self._scope
        yield
        self._guarded, self._scope, self._tested, self._holder = before

    def _block(self, nodes: Iterable[ast.AST | None]) -> None:
        with self._within():
            for node in filter(None, nodes):
                self.visit(node)
                if isinstance(node, ast.If) and _may_leave(node) and self._is_guard(node.test):
                    self._tested, self._guarded = True, guards.EVERYTHING

    # Guards

    def _is_guard(self, test: ast.AST) -> bool:
        objects = {
            name for name in syntax.names(test) if isinstance(self._scope.get(name), Instance)
        }
        return self._tests.is_guard(test, objects)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        body, orelse = (p if isinstance(p, list) else [p] for p in (node.body, node.orelse))
        if syntax.is_type_checking(node.test):
            return self._block(orelse)
        self.visit(node.test)
        with self._within(tested=self._is_guard(node.test)):
            with self._within(scope=scopes.narrowed(node.test, self._scope)):
                self._block(body)
            return self._block(orelse)

    visit_IfExp = visit_If

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        with self._within():
            for value in node.values:
                self.visit(value)
                if self._is_guard(value):
                    self._tested, self._guarded = True, guards.EVERYTHING

    def visit_Try(self, node: ast.Try) -> None:
        caught = guards.of_try(node)
        with self._within(caught):
            self._block(node.body)
        with self._within(guards.EVERYTHING if caught else ()):
            self._block([*node.handlers, *node.orelse])
        self._block(node.finalbody)

    def visit_With(self, node: ast.With) -> None:
        self._block(node.items)
        calls = (each.context_expr for each in node.items)
        errors = (a for c in calls if last_name(c) in ("suppress", "raises") for a in _arguments(c))
        with self._within(guards.caught(errors)):
            self._block(node.body)

    # Scopes

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._block([*node.decorator_list, *node.bases, *node.keywords])
        bases = (scopes.reference(each, self._scope) for each in node.bases)
        target = self._own.register(
            node, self._file.module, [b.target if b else None for b in bases]
        )
        parts = scopes.parts_of(node, self._scope)
        with self._within(tested=any(map(self._tests.is_guard, node.decorator_list))):
            self._holder = self._holder or node.name
            for each in node.body:
                if isinstance(each, Function):
                    self._record(self._own.override(target, each.name), each)
                    self._function(each, parts, Instance(target, is_self=True))
                else:
                    self._block([each])

    def visit_FunctionDef(self, node: Function) -> None:
        self._function(node, {}, self._patched.get(node.name))

    visit_AsyncFunctionDef = visit_FunctionDef

    def _function(self, node: Function, parts: Scope, receiver: Instance | None) -> None:
        given = node.args
        named = [*given.posonlyargs, *given.args, *given.kwonlyargs]
        annotations = (
            [] if self._lazy_annotations else [node.returns, *(a.annotation for a in named)]
        )
        self._block([*node.decorator_list, *given.defaults, *given.kw_defaults, *annotations])
        own: Scope = {each.arg: None for each in (given.vararg, given.kwarg) if each}
        own.update({each.arg: scopes.annotated(each.annotation, self._scope) for each in named})
        if isinstance(stated := own.get("self"), Instance):
            own["self"] = scopes.as_self(stated.target)
        signature = read_function(node, "")
        if receiver and named and (not signature or signature.binding == "instance"):
            own.update({**parts, named[0].arg: receiver})
        flags = self._tests.learn(node.body)
        with self._within(tested=any(map(self._tests.is_guard, node.decorator_list))):
            # A `try` around a definition is over by the time that it is called.
            self._guarded = guards.EVERYTHING if self._tested else frozenset()
            self._scope = scopes.of_body(node.body, self._scope, own, "", self._file.package)
            self._holder = self._holder or node.name
            self._block(node.body)
        self._tests.forget(flags)

    def visit_Lambda(self, node: ast.Lambda | ast.expr) -> None:
        with self._within(scope=dict.fromkeys(_all_bound(node))):
            self.generic_visit(node)

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_Lambda

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self._block([node.target, node.value])

    # Uses

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._import(f"{alias.name}:", alias)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = syntax.imported_module(node, self._file.package)
        for alias in node.names:
            self._import(f"{module}:{alias.name.strip('*')}", alias)

    def _import(self, target: str, node: ast.alias) -> None:
        if self._own.is_library(target):
            self._record(Need(Kind.IMPORT, target), node)
        for name in (target.partition(":")[0], target.replace(":", ".")):
            if file := self._own.project.file_of(name):
                self.reached[file.module].add(self._tested)

    def visit_Name(self, node: ast.Name) -> None:
        self.reached[node.id].add(self._guarded == guards.EVERYTHING)
        if self._stars and node.id not in self._bound:
            self._record(Need(Kind.IMPORT, node.id, self._stars), node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Load):
            self._use(node, None)
        else:
            self._use(node.value, None)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        for target in node.targets:
            patched = (
                scopes.reference(target, self._scope) if "." in ".".join(chain(target)) else None
            )
            if patched:
                self._patch(patched, node.value, target)
            else:
                self.visit(target)

    def visit_Call(self, node: ast.Call) -> None:
        self._use(node.func, syntax.call_of(node))
        self._block([*node.args, *node.keywords])
        verb, texts = chain(node.func)[-2:], [syntax.text_of(each) for each in node.args]
        owner = scopes.reference(node.args[0], self._scope) if node.args else None
        if any(each.arg in ("create", "raising") for each in node.keywords):
            return
        if owner and texts[1:] and (name := texts[1]):
            named = Reference(extended(owner.target, name), owner.imported)
            if verb[-1:] == ["setattr"] or verb == ["patch", "object"]:
                self._patch(named, node.args[-1], node)
            elif verb == ["getattr"] and len(texts) == 2:
                self._record(self._own.named(Kind.ATTRIBUTE, named), node)
        elif texts and texts[0] and verb[-1:] in (["patch"], ["setattr"]):
            self._patch(Reference(texts[0].replace(".", ":", 1), ""), node, node)
        elif texts and texts[0] and verb[-1:] == ["import_module"]:
            self._import(f"{texts[0]}:", ast.copy_location(ast.alias(""), node))

    def _patch(self, patched: Reference, value: ast.AST, node: ast.AST) -> None:
        new = scopes.reference(value, self._scope)
        signature: Signature | None = self._own.function(new.target) if new else None
        need = self._own.named(Kind.PATCH, patched, signature=signature)
        if need and Kind.PATCH in self._guarded:
            self.supplied.add(need.name)
        self._record(need, node)

    def _use(self, node: ast.expr, call: Call | None) -> None:
        names = chain(node)
        if not names:
            inner = getattr(node, "value", None)
            receiver = self._scope.get("self")
            is_super = isinstance(inner, ast.Call) and chain(inner.func) == ["super"]
            if (
                is_super
                and isinstance(node, ast.Attribute)
                and isinstance(receiver, Instance)
                and receiver.is_self
            ):
                if not _arguments(inner) or last_name(_arguments(inner)[0]) == self._holder:
                    self._record(self._own.member(receiver, node.attr, call, skip=1), node)
                return
            self.visit(node.value if isinstance(node, ast.Attribute) else node)
            return
        self.visit_Name(ast.copy_location(ast.Name(names[0]), node))
        if (named := scopes.reference(node, self._scope)) and (call or names[1:]):
            self._record(self._own.named(Kind.ATTRIBUTE, named, call), node)
        for length in (1, 2):
            holder, rest = self._scope.get(".".join(names[:length])), names[length:]
            if isinstance(holder, Instance) and length <= len(names) and (rest or call):
                member = rest[0] if rest else "forward"
                self._record(self._own.member(holder, member, None if rest[1:] else call), node)


def _arguments(node: ast.AST | None) -> list[ast.expr]:
    return node.args if isinstance(node, ast.Call) else []


def _may_leave(node: ast.If) -> bool:
    """`raise` does not count: the code fails on that release either way."""
    ends = [block[-1] for block in (node.body, node.orelse) if block]
    jumps = ast.Return | ast.Continue | ast.Break
    return any(isinstance(e, jumps) or guards.called_by(e) in ("skip", "skipTest") for e in ends)


def _all_bound(tree: ast.AST) -> set[str]:
    named = (getattr(each, "arg", None) or getattr(each, "name", None) for each in ast.walk(tree))
    return {*syntax.bound_by(tree), *filter(None, named)}
