"""Recognises the ways in which a module gives names that it does not plainly define.

A lazy module lists its names in a table, and then either defines `__getattr__` or puts a stand-in
object in its own place in `sys.modules`.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from compat.wheels import syntax
from compat.wheels.model import Module
from compat.wheels.syntax import Function, dotted_parts, last_name, string_value

# These tables map a submodule to its names. The first is that of transformers and of the libraries
# that copy its layout, and the second that of huggingface_hub.
_LAZY_TABLES = ("_import_structure", "_SUBMOD_ATTRS")
_NAMESPACE_GETTERS = {"globals", "locals", "vars"}
# The literal end of an f-string that makes an alias, such as `_fast` in f"{module}_fast".
_ALIAS_SUFFIX = re.compile(r"(?:^|\))(_[a-z]+)$")


def with_lazy_names(plain: Module, tree: ast.Module, name: str, package: str) -> Module:
    """Return a module as an importer sees it, given what its statements plainly define.

    `name` is the module's own name, and `package` is where its relative imports start.
    """
    body = [node for node, _ in syntax.statements(tree.body)]
    stand_in = next(filter(None, map(_stand_in_call, body)), None)
    if stand_in is None and "__getattr__" not in {*plain.definitions, *plain.references}:
        return plain

    listed = _listed_in_tables(body, package)
    lazy_names = listed or _imported_for_type_checkers(tree, package)
    if stand_in is None:
        return _with_getattr(plain, body, lazy_names, has_table=bool(listed))

    # The stand-in replaces the module, so nothing that the module plainly defines is left.
    gathers_exports = _gathers_exports(stand_in, body)
    has_table = bool(listed) or "_import_structure" in syntax.names_in(stand_in)
    # Such names as `__version__` are passed in a keyword, `extra_objects`.
    extra_names = [text for keyword in stand_in.keywords for text in syntax.strings_in(keyword)]
    replaced = Module(
        definitions=dict.fromkeys(extra_names),
        references=lazy_names,
        open=not (has_table or gathers_exports),
        gathers_exports=gathers_exports,
        stand_in=plain.references.get(last_name(stand_in)),
    )
    is_top_package = "." not in name
    return _with_aliases(replaced, body, name) if is_top_package else replaced


def writes_globals(node: ast.stmt) -> bool:
    """Say whether a statement may define names that cannot be read from its source."""
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript):
        return last_name(node.targets[0]) in _NAMESPACE_GETTERS  # globals()[name] = ...
    if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
        return False
    callee = last_name(node.value)
    if callee == "update":  # globals().update(...)
        return not syntax.names_in(node.value).isdisjoint(_NAMESPACE_GETTERS)
    if callee == "setattr":  # setattr(sys.modules[__name__], ...)
        return "__name__" in syntax.names_in(node.value)
    return callee == "exec"


def _is_sys_modules_entry(node: ast.AST) -> bool:
    return isinstance(node, ast.Subscript) and dotted_parts(node.value) == ["sys", "modules"]


def _stand_in_call(node: ast.stmt) -> ast.Call | None:
    """Return the call in `sys.modules[__name__] = _LazyModule(...)`, if this is that statement."""
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
        left_side = node.targets[0]
        if _is_sys_modules_entry(left_side) and "__name__" in syntax.names_in(left_side):
            return node.value
    return None


def _gathers_exports(stand_in: ast.Call, body: Sequence[ast.stmt]) -> bool:
    """Say whether the table is built at run time, from the exports of the modules below."""
    assigned = [node.value for node in body if isinstance(node, ast.Assign)]
    return "define_import_structure" in map(last_name, [*assigned, *stand_in.args])


def _listed_in_tables(body: Sequence[ast.stmt], package: str) -> dict[str, str]:
    targets: dict[str, str] = {}
    for node in body:
        for submodule, names in _table_rows(node):
            # Where a back end is absent, the same names come from a module of dummy objects.
            if submodule and "dummy" not in submodule:
                for name in syntax.strings_in(names):
                    targets[name] = f"{package}.{submodule}:{name}"
    return targets


def _table_rows(node: ast.stmt) -> Iterator[tuple[str | None, ast.expr]]:
    """Yield the rows that a statement adds to a lazy table: a submodule, and its names."""
    writes = syntax.assignments(node)
    if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
        # `table.update({...})` and `table["a"].extend([...])` add rows as an assignment does.
        method = call.func
        if isinstance(method, ast.Attribute) and call.args:
            writes = [(method.value, call.args[0])]

    for place, value in writes:
        if last_name(place) not in _LAZY_TABLES:
            continue
        if isinstance(place, ast.Subscript):
            yield string_value(place.slice), value
        elif isinstance(value, ast.Dict):
            yield from zip(map(string_value, value.keys), value.values, strict=True)


def _imported_for_type_checkers(tree: ast.Module, package: str) -> dict[str, str]:
    """Return the imports under `if TYPE_CHECKING`, where a lazy module repeats its names."""
    targets: dict[str, str] = {}
    for block in tree.body:
        if isinstance(block, ast.If) and syntax.is_type_checking(block.test):
            for node in block.body:
                if isinstance(node, ast.ImportFrom):
                    targets.update(syntax.imported_names(node, package))
    targets.pop("*", None)
    return targets


def _with_getattr(
    plain: Module, body: Sequence[ast.stmt], lazy_names: dict[str, str], *, has_table: bool
) -> Module:
    """Add the names that a module's `__getattr__` serves. If they are not known, it is open."""
    functions = (node for node in body if isinstance(node, Function))
    getter = next((function for function in functions if function.name == "__getattr__"), None)
    served = None
    if getter:
        served = _names_served_by(getter, body)
    elif has_table:
        served = []  # `__getattr__` was made elsewhere, and is taken to serve just the table

    references = {**lazy_names, **plain.references}
    only_served = [name for name in served or () if name not in references]
    return replace(
        plain,
        definitions={**dict.fromkeys(only_served), **plain.definitions},
        references=references,
        open=plain.open or served is None,
    )


def _names_served_by(getter: Function, body: Sequence[ast.stmt]) -> list[str] | None:
    """Return the names that a module's `__getattr__` serves, or None if it may serve any.

    The only form understood is a series of `if name == ...` or `if name in ...`, then a `raise`.
    """
    *steps, last_step = getter.body
    if not isinstance(last_step, ast.Raise):
        return None
    variables = {
        name: node.value
        for node in body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for name in syntax.variables_set_in(node)
    }
    served: list[str] = []
    for step in steps:
        while isinstance(step, ast.If):  # follows a chain of `elif`
            names = _names_matched_by(step.test, variables)
            if names is None:
                return None
            served += names
            step = step.orelse[0] if step.orelse else ast.Pass()
        if any(isinstance(node, ast.Return) for node in ast.walk(step)):
            return None  # it also answers for a name that no test has matched
    return served


def _names_matched_by(test: ast.expr, variables: dict[str, ast.expr]) -> list[str] | None:
    """Return the strings in `name == "a"` or `name in NAMES`, or None for any other test."""
    if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq | ast.In)):
        return None
    right_side = test.comparators[0]
    choices = variables.get(last_name(right_side), right_side)
    if isinstance(choices, ast.Constant | ast.Dict | ast.Set | ast.List | ast.Tuple):
        return syntax.strings_in(choices)
    return None


def _with_aliases(module: Module, body: Sequence[ast.stmt], package: str) -> Module:
    """Add the modules that a package registers without a file, as transformers 5 does."""
    # The statements inside an `if` are in `body` too, apart from those for type checkers.
    statements = [statement for statement in body if not isinstance(statement, ast.If)]
    nodes = [node for statement in statements for node in ast.walk(statement)]
    if not any(map(_registers_other_modules, nodes)):
        return module

    aliases: dict[str, str] = {}
    suffixes: set[str] = set()
    for node in nodes:
        for old, new in _possible_renames(node):
            real_name = string_value(new)
            if old and real_name:
                # The old name may be an f-string, such as f"{__name__}.tokenization_utils".
                alias = "".join(syntax.strings_in(old)).lstrip(".")
                aliases[f"{package}.{alias}"] = f"{package}.{real_name.lstrip('.')}"
        if isinstance(node, ast.JoinedStr) and node.values:
            suffixes.update(_ALIAS_SUFFIX.findall(string_value(node.values[-1]) or ""))
    return replace(module, aliases=aliases, alias_suffixes=tuple(sorted(suffixes)))


def _registers_other_modules(node: ast.AST) -> bool:
    """Say whether a node is another module's entry in `sys.modules`, or is `sys.meta_path`."""
    if _is_sys_modules_entry(node) and "__name__" not in syntax.names_in(node):
        return True
    return last_name(node) == "meta_path"


def _possible_renames(node: ast.AST) -> list[tuple[ast.expr | None, ast.expr]]:
    """Return pairs that may be an old and a new module name: a dict's, or `make_alias(a, b)`."""
    if isinstance(node, ast.Dict):
        return list(zip(node.keys, node.values, strict=True))
    if isinstance(node, ast.Call) and len(node.args) == 2 and "alias" in last_name(node):
        return [(node.args[0], node.args[1])]
    return []
