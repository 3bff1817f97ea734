"""Walks one scanned file, and records each use of the library that no guard protects."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from compat.scan import keywords, scopes
from compat.scan.ownership import Ownership
from compat.scan.project import SourceFile
from compat.scan.scopes import DottedName, Instance, Scope
from compat.wheels import guards, syntax
from compat.wheels.definitions import read_function
from compat.wheels.guards import GuardDetector
from compat.wheels.model import Call, extended, module_of
from compat.wheels.needs import Need, UseKind
from compat.wheels.syntax import Function, dotted_parts, last_name

# For each `except` clause around a use, what its `try` needs. The use runs only in a release that
# fails one need of every set.
Attempts = tuple[frozenset[Need], ...]

# An `except` clause that has these uses supplies what the library lacks, and does not rely on it.
_SUPPLYING_KINDS = frozenset({UseKind.PATCH, UseKind.OVERRIDE, UseKind.INHERITED})


@dataclass(frozen=True)
class ApiUse:
    """One place in a file that needs something of the library."""

    need: Need
    line: int
    holder: str  # the top-level function or class that it lies in, or "" if there is none
    is_deferred: bool  # it does not run when the file is imported, unless that calls its holder
    attempts: Attempts


@dataclass
class FileUses:
    """What the walk of one file has found."""

    uses: list[ApiUse] = field(default_factory=list)
    guarded_count: int = 0  # the uses that were left out
    # The targets that a guarded patch sets: the code supplies them where the library does not.
    supplied: set[str] = field(default_factory=set)
    # The variables that the file mentions, and the project's modules that it imports. Each has
    # True in its set if it is reached under a guard, and False if it is reached without one.
    reached: dict[str, set[bool]] = field(default_factory=lambda: defaultdict(set))
    # What importing the file does at once: the project's files it imports, and the names it calls.
    imports: set[SourceFile] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)  # those that it defines at its top level

    def runs_on_import(self, use: ApiUse) -> bool:
        """Say whether importing the file runs into a use."""
        if use.need.kind is UseKind.OVERRIDE:  # it fails only when the library calls the method
            return False
        # Making an instance runs few of a class's methods, so only a function's call counts.
        return not use.is_deferred or use.holder in self.calls & self.functions

    def reaches_only_under_guard(self, name: str) -> bool:
        """Say whether the file mentions a variable, and does so nowhere but under a guard."""
        return self.reached.get(name) == {True}


def find_uses(
    file: SourceFile, tree: ast.Module, ownership: Ownership, detector: GuardDetector
) -> FileUses:
    """Return the uses in one file. If it is nested too deeply, the project notes it as skipped."""
    walker = _Walker(file, ownership, detector)
    try:
        walker.walk(tree)
    except RecursionError:
        ownership.project.skipped[file.shown] = "nested too deeply"
    return walker.found


class _Walker(ast.NodeVisitor):
    """Visits the nodes of one file, and gathers what it finds in `found`."""

    def __init__(self, file: SourceFile, ownership: Ownership, detector: GuardDetector) -> None:
        self.found = FileUses()
        self._file = file
        self._ownership = ownership
        self._detector = detector

        # Facts about the whole file, which `walk` sets.
        self._evaluates_annotations = True
        self._star_modules: tuple[str, ...] = ()
        self._not_from_stars: set[str] = set()
        self._selves_of_patches: dict[str, Instance | None] = {}

        # Where in the file we are. `_nested` restores these.
        self._scope: Scope = {}
        self._caught: frozenset[UseKind] = frozenset()  # the kinds of use that a `try` protects
        self._is_tested = False  # a test of the library decides whether this code runs
        self._holder = ""
        self._is_deferred = False
        self._attempts: Attempts = ()
        self._dictionaries: dict[str, keywords.Keys] = {}

        self._tried: list[Need] = []  # the needs that a `try` has protected, in the order found

    def walk(self, tree: ast.Module) -> None:
        file = self._file
        self._scope = scopes.of_module(tree, file.module, file.package)
        # `from __future__ import annotations` binds this name.
        self._evaluates_annotations = self._scope.get("annotations") is None
        # An unbound name must come from the library only if every star import is of the library.
        star_modules = self._ownership.project.module(file.module).star_imports
        if star_modules and all(map(self._ownership.is_library, star_modules)):
            self._star_modules = star_modules
            self._not_from_stars = {*dir(builtins), *self._scope, *scopes.all_names_bound_in(tree)}
        self._selves_of_patches = scopes.selves_of_patches(tree, self._scope, file.package)
        self._dictionaries = keywords.dictionaries_in(tree)
        self.found.functions = {node.name for node in tree.body if isinstance(node, Function)}
        self._visit_block(tree.body)

    @contextmanager
    def _nested(
        self,
        *,
        caught: Iterable[UseKind] = (),
        tested: bool = False,
        variables: Scope | None = None,
    ) -> Iterator[None]:
        """Enter a part of the file with further guards or variables, and undo that afterwards."""
        outside = self._scope, self._caught, self._is_tested, self._holder
        context = self._is_deferred, self._attempts, self._dictionaries
        self._caught = self._caught.union(caught)
        self._is_tested = self._is_tested or tested
        if variables:
            self._scope = {**self._scope, **variables}
        yield
        self._scope, self._caught, self._is_tested, self._holder = outside
        self._is_deferred, self._attempts, self._dictionaries = context

    @property
    def _guarded_kinds(self) -> frozenset[UseKind]:
        return guards.ALL_KINDS if self._is_tested else self._caught

    def _record(self, need: Need | None, node: ast.AST) -> None:
        """Record a use at a node, or only count it if a guard protects it."""
        if need is None:
            return
        if need.kind in self._guarded_kinds:
            self.found.guarded_count += 1
            if not self._is_tested:
                self._tried.append(need)
            return
        if UseKind.CALL in self._guarded_kinds:
            need = replace(need, call=None)  # its arguments may be refused, but it must exist
        # A chain of attributes may span lines, and the one in question comes last.
        line = getattr(node, "end_lineno" if isinstance(node, ast.Attribute) else "lineno", 0)
        self.found.uses.append(ApiUse(need, line, self._holder, self._is_deferred, self._attempts))

    # Guards

    def _is_guard(self, condition: ast.AST) -> bool:
        names = syntax.names_in(condition)
        instances = {name for name in names if isinstance(self._scope.get(name), Instance)}
        return self._detector.is_guard(condition, instances)

    def _has_guarding_decorator(self, node: Function | ast.ClassDef) -> bool:
        """Say whether a definition has a decorator such as `@skipif(version < ...)`."""
        return any(map(self._detector.is_guard, node.decorator_list))

    def _visit_block(self, nodes: Iterable[ast.AST | None]) -> None:
        """Visit nodes in order. After `if <guard>: return`, the rest of them are guarded."""
        with self._nested():
            for node in filter(None, nodes):
                self.visit(node)
                if self._is_guarding_exit(node):
                    self._is_tested = True

    def _is_guarding_exit(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.If):
            return False
        return guards.may_leave_early(node) and self._is_guard(node.test)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        """Visit both branches, as guarded if the condition is a guard."""
        body = node.body if isinstance(node, ast.If) else [node.body]
        orelse = node.orelse if isinstance(node, ast.If) else [node.orelse]
        if syntax.is_type_checking(node.test):
            self._visit_block(orelse)
            return
        self.visit(node.test)
        with self._nested(tested=self._is_guard(node.test)):
            with self._nested(variables=scopes.narrowed_by(node.test, self._scope)):
                self._is_deferred = self._is_deferred or "__main__" in syntax.strings_in(node.test)
                self._visit_block(body)
            self._visit_block(orelse)

    visit_IfExp = visit_If

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        """Visit the operands of `and` or `or`. A guard protects the operands after it."""
        with self._nested():
            for operand in node.values:
                self.visit(operand)
                if self._is_guard(operand):
                    self._is_tested = True

    def visit_Try(self, node: ast.Try) -> None:
        """Visit a `try`, whose body is protected from the errors that it recovers from."""
        caught = guards.kinds_guarded_by_try(node)
        tried_before = len(self._tried)
        with self._nested(caught=caught):
            self._visit_block(node.body)
        tried = self._tried[tried_before:]
        for handler in node.handlers:
            self._visit_handler(handler, tried, is_guard=bool(caught))
        # Whether the `else` runs depends on the release, as with a version test.
        with self._nested(caught=guards.ALL_KINDS if caught else ()):
            self._visit_block(node.orelse)
        self._visit_block(node.finalbody)

    def _visit_handler(self, node: ast.ExceptHandler, tried: list[Need], *, is_guard: bool) -> None:
        """Visit an `except` clause, whose uses count in the releases that fail what was tried."""
        kinds = guards.kinds_caught([node.type])
        attempt = frozenset(need for need in tried if need.kind in kinds)
        if attempt:
            with self._nested(caught=_SUPPLYING_KINDS):
                self._attempts += (attempt,)
                self._visit_block([node])
        else:  # something else than the library decides whether it runs
            with self._nested(caught=guards.ALL_KINDS if is_guard else ()):
                self._is_deferred = True
                self._visit_block([node])

    def visit_With(self, node: ast.With) -> None:
        self._visit_block(node.items)
        with self._nested(caught=guards.kinds_guarded_by_with(node)):
            self._visit_block(node.body)

    # Scopes

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        """Visit a class. Each of its methods may override one of the library's."""
        self._visit_block([*node.decorator_list, *node.bases, *node.keywords])
        bases = [scopes.reference(base, self._scope) for base in node.bases]
        base_targets = [base.target if base else None for base in bases]
        target = self._ownership.register_class(node, self._file.module, base_targets)
        attributes = scopes.attributes_of_self(node, self._scope)
        with self._nested(tested=self._has_guarding_decorator(node)):
            self._holder = self._holder or node.name
            for member in node.body:
                if isinstance(member, Function):
                    self._record(self._ownership.need_for_override(target, member.name), member)
                    self._visit_function(member, Instance(target, is_self=True), attributes)
                else:
                    self._visit_block([member])

    def visit_FunctionDef(self, node: Function) -> None:
        self._visit_function(node, self._selves_of_patches.get(node.name), attributes={})

    visit_AsyncFunctionDef = visit_FunctionDef

    def _visit_function(self, node: Function, receiver: Instance | None, attributes: Scope) -> None:
        """Visit a function. `receiver` is its `self`, if it has one, with these `attributes`."""
        named_parameters = scopes.named_parameters(node)
        # These parts run where the function is defined, and not when it is called.
        self._visit_block([*node.decorator_list, *node.args.defaults, *node.args.kw_defaults])
        if self._evaluates_annotations:
            annotations = [parameter.annotation for parameter in named_parameters]
            self._visit_block([node.returns, *annotations])

        parameters = scopes.of_parameters(node, self._scope)
        if receiver and named_parameters and _takes_instance(node):
            parameters.update(attributes)
            parameters[named_parameters[0].arg] = receiver

        local_flags = self._detector.learn(node.body)
        with self._nested(tested=self._has_guarding_decorator(node)):
            # A `try` around a definition is over by the time that the function is called.
            self._caught = frozenset()
            self._is_deferred = True
            self._dictionaries = keywords.dictionaries_in(node)
            self._scope = scopes.of_function(node, self._scope, parameters, self._file.package)
            self._holder = self._holder or node.name
            self._visit_block(node.body)
        self._detector.forget(local_flags)

    def visit_Lambda(self, node: ast.expr) -> None:
        """Visit a lambda or a comprehension, whose variables hide those outside it."""
        with self._nested(variables=dict.fromkeys(scopes.all_names_bound_in(node))):
            self._is_deferred = self._is_deferred or isinstance(node, ast.Lambda)
            self.generic_visit(node)

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_Lambda

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        """Visit `name: annotation = value` without the annotation, which often never runs."""
        self._visit_block([node.target, node.value])

    # Imports

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._record_import(f"{alias.name}:", alias)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = syntax.imported_module(node, self._file.package)
        for alias in node.names:
            name = "" if alias.name == "*" else alias.name  # a star needs only the module
            self._record_import(f"{module}:{name}", alias)

    def _record_import(self, target: str, node: ast.AST) -> None:
        """Record an import from the library, or note that a file of the project is reached."""
        if self._ownership.is_library(target):
            self._record(Need(UseKind.IMPORT, target), node)
        for file in self._files_of(target):
            self.found.reached[file.module].add(self._is_tested)
            if not self._is_deferred and UseKind.IMPORT not in self._guarded_kinds:
                self.found.imports.add(file)

    def _files_of(self, target: str) -> Iterator[SourceFile]:
        """Yield the project's files that an import names. In `from a import b`, both may be."""
        modules = (module_of(target), target.replace(":", "."))
        return filter(None, map(self._ownership.project.file_of, modules))

    # Names, attributes and calls

    def visit_Name(self, node: ast.Name) -> None:
        self._record_variable(node.id, node)

    def _record_variable(self, name: str, node: ast.AST) -> None:
        """Note that a variable is reached. If nothing binds it, a star import has to give it."""
        is_guarded = self._guarded_kinds == guards.ALL_KINDS or bool(self._attempts)
        self.found.reached[name].add(is_guarded)
        if self._star_modules and name not in self._not_from_stars:
            # The variable starts the expression, so it is on the first line of that.
            start = ast.copy_location(ast.Name(name), node)
            self._record(Need(UseKind.IMPORT, name, self._star_modules), start)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        """Visit `a.b`. To set or delete it, only `a` has to exist."""
        self._visit_read(node if isinstance(node.ctx, ast.Load) else node.value, call=None)

    def visit_Call(self, node: ast.Call) -> None:
        if isinstance(node.func, ast.Name) and not self._is_deferred:
            self.found.calls.add(node.func.id)
        self._visit_read(node.func, keywords.call_of(node, self._dictionaries))
        self._visit_block([*node.args, *node.keywords])
        self._record_use_by_string(node)

    def _visit_read(self, node: ast.expr, call: Call | None) -> None:
        """Visit an expression whose value is read, and then called if `call` is given."""
        if parts := dotted_parts(node):
            self._record_dotted_name(parts, node, call)
        elif not isinstance(node, ast.Attribute):
            self.visit(node)
        elif (own_class := self._class_of_self()) and (super_call := _as_super_call(node.value)):
            # `super(Other, self)` starts its search at some other class.
            if not super_call.args or last_name(super_call.args[0]) == self._holder:
                self._record(self._ownership.need_for_super(own_class, node.attr, call), node)
        else:
            self.visit(node.value)

    def _class_of_self(self) -> str | None:
        """Return the target of the project's class in whose method we are, if we are in one."""
        receiver = self._scope.get("self")
        return receiver.target if isinstance(receiver, Instance) and receiver.is_self else None

    def _record_dotted_name(self, parts: list[str], node: ast.expr, call: Call | None) -> None:
        """Record the use of `a.b.c`, where `a` is a module, a class or an object."""
        self._record_variable(parts[0], node)
        named = scopes.reference(node, self._scope)
        # A bare name that is not called needs no more than its import statement does.
        if named and (call or len(parts) > 1):
            self._record(self._ownership.need_for_name(UseKind.ATTRIBUTE, named, call), node)

        # The object is a variable such as `model`, or an attribute such as `self.model`.
        for length in range(1, min(len(parts), 2) + 1):
            instance = self._scope.get(".".join(parts[:length]))
            if isinstance(instance, Instance):
                self._record(self._need_of_instance(instance, parts[length:], call), node)

    def _need_of_instance(
        self, instance: Instance, attributes: list[str], call: Call | None
    ) -> Need | None:
        """Return the need of taking attributes of an object, and perhaps calling the result."""
        if not attributes:
            # Calling a torch module calls its `forward`.
            return self._ownership.need_for_member(instance, "forward", call) if call else None
        # In `model.config.get(...)`, the call is not one of `config`.
        call_of_member = call if len(attributes) == 1 else None
        return self._ownership.need_for_member(instance, attributes[0], call_of_member)

    # Patches, and names that are given as strings

    def visit_Assign(self, node: ast.Assign) -> None:
        """Visit an assignment. One to an attribute of a module or a class is a patch."""
        self.visit(node.value)
        for left_side in node.targets:
            patched = scopes.reference(left_side, self._scope)
            if patched and isinstance(left_side, ast.Attribute):
                self._record_patch(patched, node.value, left_side)
            else:
                self.visit(left_side)

    def _record_use_by_string(self, node: ast.Call) -> None:
        """Record a call that names its object in a string, as `getattr` and `mock.patch` do."""
        # With `create=True` for mock, or `raising=False` for pytest, the name need not exist.
        if not node.args or any(keyword.arg in ("create", "raising") for keyword in node.keywords):
            return
        callee = dotted_parts(node.func)
        function = callee[-1] if callee else ""
        if attribute := self._attribute_named_by(node.args):
            if function == "setattr" or callee[-2:] == ["patch", "object"]:
                self._record_patch(attribute, node.args[-1], node)
            elif callee == ["getattr"] and len(node.args) == 2:  # with no default
                self._record(self._ownership.need_for_name(UseKind.ATTRIBUTE, attribute), node)
        elif dotted_name := syntax.string_value(node.args[0]):
            if function in ("patch", "setattr"):
                target = dotted_name.replace(".", ":", 1)
                self._record_patch(DottedName(target, imported=""), None, node)
            elif function == "import_module":
                self._record_import(f"{dotted_name}:", node)

    def _attribute_named_by(self, arguments: list[ast.expr]) -> DottedName | None:
        """Return the attribute that arguments such as `(Trainer, "train", ...)` name."""
        owner = scopes.reference(arguments[0], self._scope)
        name = syntax.string_value(arguments[1]) if len(arguments) > 1 else None
        if owner and name:
            return DottedName(extended(owner.target, name), owner.imported)
        return None

    def _record_patch(self, patched: DottedName, value: ast.expr | None, node: ast.AST) -> None:
        """Record that a name is replaced by `value`, which may be a function of the project."""
        replacement = scopes.reference(value, self._scope) if value else None
        signature = self._ownership.own_signature(replacement.target) if replacement else None
        need = self._ownership.need_for_name(UseKind.PATCH, patched, signature=signature)
        if need and UseKind.PATCH in self._guarded_kinds:
            self.found.supplied.add(need.name)
        self._record(need, node)


def _takes_instance(method: Function) -> bool:
    """Say whether a method's first parameter is the instance: it is no static or class method."""
    signature = read_function(method, module="")
    if signature is None:  # a property
        return True
    return signature.binding == "instance"


def _as_super_call(node: ast.expr) -> ast.Call | None:
    if isinstance(node, ast.Call) and dotted_parts(node.func) == ["super"]:
        return node
    return None
