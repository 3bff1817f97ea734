"""Reads one function or class."""

import ast
import re
from collections.abc import Iterator

from compat.history import syntax
from compat.history.model import Call, Class, Definition, Signature
from compat.history.syntax import Function, chain, last_name

_HARMLESS = re.compile(
    r"(static|class|abstract)method|wraps|no_grad|enable_grad|inference_mode|(lru_)?cache|final"
    r"|override|contextmanager|\w*docstrings?\w*|requires|export|experimental|total_ordering"
    r"|dataclass|strict|use_kernel\w+|deprecated"
)
_REGISTERS = {"register_buffer", "register_parameter", "add_module", "register_module"}
_LOOKS_FIRST = {"signature", "getfullargspec", "co_varnames"}


def target_of(node: ast.AST, module: str) -> str | None:
    names = chain(node)
    return f"{module}:{'.'.join(names)}" if names else None


def read_function(node: Function, module: str) -> Signature | None:
    """None for a property."""
    decorators = {last_name(each): each for each in node.decorator_list}
    if any("property" in name or name in ("setter", "deleter") for name in decorators):
        return None
    wrappers = [each for name, each in decorators.items() if not _HARMLESS.fullmatch(name)]
    given = node.args
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    needed = (a.arg for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not d)
    is_class = "classmethod" in decorators
    return Signature(
        positional=tuple(positional),
        keywords=tuple(each.arg for each in (*given.args, *given.kwonlyargs)),
        required=(*positional[: len(positional) - len(given.defaults)], *needed),
        any_positional=given.vararg is not None,
        any_keyword=given.kwarg is not None or any("filter" in name for name in decorators),
        binding="static" if "staticmethod" in decorators else "class" if is_class else "instance",
        wrappers=tuple(target_of(getattr(e, "func", e), module) or "" for e in wrappers),
        words=frozenset(text for each in wrappers for text in syntax.strings(each)),
    )


def define(table: dict[str, Definition], name: str, new: Definition, *, branch: bool) -> None:
    """Of definitions in several branches the first stands, but rival signatures cancel out."""
    if name not in table or not branch:
        table[name] = new
    elif isinstance(table[name], Signature) and table[name] != new:
        table[name] = None


def read_class(node: ast.ClassDef, module: str) -> Class:
    members: dict[str, Definition] = {}
    methods: dict[str, Function] = {}
    fields: dict[str, bool] = {}
    assigned: set[str] = set()
    calls: dict[str, list[tuple[str, Call]]] = {}
    for each, branch in syntax.statements(node.body):
        if isinstance(each, Function):
            define(members, each.name, read_function(each, module), branch=branch)
            methods[each.name] = each
            _read_method(each, assigned, calls)
        elif isinstance(each, ast.ClassDef):
            define(members, each.name, read_class(each, module), branch=branch)
        elif isinstance(each, ast.Import | ast.ImportFrom):
            members.update(dict.fromkeys(name for name, _ in syntax.bindings(each, "")))
        for target in syntax.targets(each):
            members.update(dict.fromkeys(syntax.bound_by(target)))
            if chain(target) == ["base_model_prefix"]:  # a generic head sets the attribute so named
                assigned.update(syntax.strings(each))
        if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name):
            fields[each.target.id] = each.value is None and last_name(each.annotation) != "ClassVar"
    for caller, name, call in _calls_through_parameters(methods):
        calls.setdefault(name, []).append((caller, call))
    decorators = {last_name(each) for each in node.decorator_list}
    metaclass = {last_name(k.value) for k in node.keywords if k.arg == "metaclass"} - {"ABCMeta"}
    hook, fallback = methods.get("__init_subclass__"), methods.get("__getattr__")
    constructors = [m for n, m in methods.items() if n.endswith("init__") and m.args.kwarg]
    return Class(
        bases=tuple(target_of(getattr(b, "value", b) if _is_generic(b) else b, module)
                    for b in node.bases),
        members=members,
        assigned=frozenset({*assigned, *fields}),
        fields=fields if "dataclass" in decorators else None,
        calls=calls,
        inputs=frozenset(_inputs(methods.get("prepare_inputs_for_generation"))),
        suffixes=tuple(_suffixes(fallback)) if fallback else (),
        open=bool(metaclass or fallback),
        settable=any({"setattr", "__dict__"} & syntax.names(each) for each in constructors),
        odd_constructor=bool(
            metaclass
            or "__new__" in members
            or not all(map(_HARMLESS.fullmatch, decorators))
            or (hook and {"__init__", "dataclass"} & syntax.names(hook))
        ),
    )  # fmt: skip


def _is_generic(base: ast.expr) -> bool:
    return isinstance(base, ast.Subscript)


def _read_method(
    method: Function, assigned: set[str], calls: dict[str, list[tuple[str, Call]]]
) -> None:
    own: list[tuple[str, Call]] = []
    careful = False
    for node in ast.walk(method):
        if isinstance(node, ast.Attribute):
            careful = careful or node.attr in _LOOKS_FIRST
            if isinstance(node.ctx, ast.Store) and getattr(node.value, "id", "") in ("self", "cls"):
                assigned.add(node.attr)
        elif isinstance(node, ast.Call):
            names = chain(node.func)
            if names[:-1] == ["self"]:
                own.append((names[1], syntax.call_of(node)))
            if names and names[-1] in {*_REGISTERS, "setattr"}:
                assigned.update(filter(None, map(syntax.text_of, node.args[:2])))
        elif isinstance(node, ast.ExceptHandler) and node.type:
            careful = careful or "TypeError" in syntax.names(node.type)
    # A method that inspects signatures, or catches TypeError, may fit its call to the override.
    for name, call in () if careful else own:
        calls.setdefault(name, []).append((method.name, call))


def _calls_through_parameters(methods: dict[str, Function]) -> Iterator[tuple[str, str, Call]]:
    """`self.load(sampler=self.sample)`, where `load` calls `sampler(data)`."""
    for caller, method in methods.items():
        for node in (each for each in ast.walk(method) if isinstance(each, ast.Call)):
            for keyword in node.keywords:
                given, callee = chain(keyword.value), chain(node.func)
                if given[:-1] == callee[:-1] == ["self"] and {given[1], callee[1]} <= {*methods}:
                    inner = (e for e in ast.walk(methods[callee[1]]) if isinstance(e, ast.Call))
                    made = (each for each in inner if chain(each.func) == [keyword.arg])
                    yield from ((caller, given[1], syntax.call_of(each)) for each in made)


def _inputs(method: Function | None) -> Iterator[str]:
    """Keys that it sets, except under a condition about that same input."""

    def keys(node: ast.AST, optional: frozenset[str]) -> Iterator[str]:
        if isinstance(node, ast.If | ast.IfExp):
            optional |= {*syntax.names(node.test), *syntax.strings(node.test)}
        found = node.keys if isinstance(node, ast.Dict) else []
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            found = [node.slice]
        yield from (key for key in map(syntax.text_of, found) if key and key not in optional)
        for child in ast.iter_child_nodes(node):
            yield from keys(child, optional)

    return keys(method, frozenset()) if method else iter(())


def _suffixes(fallback: Function) -> set[str]:
    tests = (each for each in ast.walk(fallback) if isinstance(each, ast.Call))
    return {
        text for each in tests if last_name(each) == "endswith" for text in syntax.strings(each)
    }


def calls_of_parts(tree: ast.Module, classes: set[str]) -> Iterator[tuple[str, Call]]:
    """How a module calls its own layers: `self.attn = Attention()`, then `self.attn(...)`."""
    tables = {
        name: syntax.names(node.value) & classes
        for node in tree.body
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Dict)
        for name in syntax.bound_by(node)
    }
    for owner in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        methods = {each.name: each for each in owner.body if isinstance(each, Function)}
        if "__init__" not in methods or "forward" not in methods:
            continue
        parts: dict[str, set[str]] = {}
        for node in ast.walk(methods["__init__"]):
            if isinstance(node, ast.Assign) and chain(node.targets[0])[:1] == ["self"]:
                made = {last_name(c) for c in ast.walk(node.value) if isinstance(c, ast.Call)}
                kinds = (made & classes).union(*(tables.get(name, ()) for name in made))
                parts[last_name(node.targets[0])] = kinds if len(made & classes) < 2 else set()
        for node in ast.walk(methods["forward"]):
            if isinstance(node, ast.For) and (layers := syntax.names(node.iter) & parts.keys()):
                parts[syntax.bound_by(node.target)[-1]] = parts[min(layers)]
            elif isinstance(node, ast.Call) and chain(node.func)[:-1] in ([], ["self"]):
                kinds = parts.get("".join(chain(node.func)[-1:]), set())
                yield from ((kind, syntax.call_of(node)) for kind in sorted(kinds))
