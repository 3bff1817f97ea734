"""Finds how a library calls its own methods, since an override or a patch must accept those calls.

They are calls on `self`, calls of one layer by another, and the call of `forward` by `generate`.
"""

import ast
from collections.abc import Iterator, Sequence

from compat.wheels import syntax
from compat.wheels.model import Call, CallSite, Class, Signature, path_of
from compat.wheels.syntax import Function, dotted_parts, last_name

# The method of a transformers model whose result `generate` passes to `forward`, as keywords.
_PREPARE_INPUTS = "prepare_inputs_for_generation"
_SIGNATURE_INSPECTORS = {"signature", "getfullargspec", "co_varnames"}


def self_calls(functions: Sequence[Function]) -> dict[str, list[CallSite]]:
    """Return, for each method that the functions of one class call on `self`, where they do so."""
    sites: dict[str, list[CallSite]] = {}
    for function in functions:
        for callee, call in _direct_calls(function):
            sites.setdefault(callee, []).append(CallSite(function.name, call))
    methods = {function.name: function for function in functions}
    for function in methods.values():
        for callee, call in _callback_calls(function, methods):
            sites.setdefault(callee, []).append(CallSite(function.name, call))
    return sites


def _method_on_self(node: ast.AST) -> str | None:
    """Return "name" for `self.name`, and None for any other expression."""
    parts = dotted_parts(node)
    return parts[1] if parts[:-1] == ["self"] else None


def _direct_calls(method: Function) -> list[tuple[str, Call]]:
    """Return each `self.name(...)` in a method.

    A method that looks at signatures may adapt its calls to an override, so it gives none.
    """
    found = []
    for node in ast.walk(method):
        if isinstance(node, ast.Call):
            if callee := _method_on_self(node.func):
                found.append((callee, syntax.call_of(node)))
        elif _adapts_to_signatures(node):
            return []
    return found


def _adapts_to_signatures(node: ast.AST) -> bool:
    """Say whether a node inspects a signature, or catches the `TypeError` of a refused call."""
    if isinstance(node, ast.Attribute):
        return node.attr in _SIGNATURE_INSPECTORS
    if isinstance(node, ast.ExceptHandler) and node.type:
        return "TypeError" in syntax.names_in(node.type)
    return False


def _callback_calls(method: Function, methods: dict[str, Function]) -> Iterator[tuple[str, Call]]:
    """Yield the calls of the methods that this one hands on as callbacks.

    With `self.load(sampler=self.sample)`, a call `sampler(data)` in `load` is a call of `sample`.
    """
    for call in syntax.calls_in(method):
        receiver = _method_on_self(call.func)
        if receiver is None or receiver not in methods:
            continue
        for keyword in call.keywords:
            callback = _method_on_self(keyword.value)
            if callback is None or callback not in methods:
                continue
            for inner_call in syntax.calls_in(methods[receiver]):
                if dotted_parts(inner_call.func) == [keyword.arg]:
                    yield callback, syntax.call_of(inner_call)


def generation_inputs(methods: dict[str, Function]) -> frozenset[str]:
    """Return the keys that a class's own `prepare_inputs_for_generation` always returns."""
    if _PREPARE_INPUTS not in methods:
        return frozenset()
    return frozenset(_keys_set_in(methods[_PREPARE_INPUTS], optional=frozenset()))


def _keys_set_in(node: ast.AST, optional: frozenset[str]) -> Iterator[str]:
    """Yield the dict keys that are set in a tree, apart from the optional ones.

    A key is optional under a condition about that same input, as in `if inputs_embeds is not None`.
    """
    if isinstance(node, ast.If | ast.IfExp):
        optional = optional.union(syntax.names_in(node.test), syntax.strings_in(node.test))
    keys: Sequence[ast.expr | None] = ()
    if isinstance(node, ast.Dict):
        keys = node.keys
    elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        keys = [node.slice]
    for key in map(syntax.string_value, keys):
        if key and key not in optional:
            yield key
    for child in ast.iter_child_nodes(node):
        yield from _keys_set_in(child, optional)


def layer_calls(tree: ast.Module, class_names: set[str]) -> dict[str, list[Call]]:
    """Return how a module calls those of its classes that it uses as layers.

    The pattern is `self.attn = Attention()` in `__init__`, and `self.attn(...)` in `forward`.
    """
    class_tables = _class_tables(tree, class_names)
    calls: dict[str, list[Call]] = {}
    for holder in tree.body:
        if not isinstance(holder, ast.ClassDef):
            continue
        methods = {node.name: node for node in holder.body if isinstance(node, Function)}
        if "__init__" in methods and "forward" in methods:
            layers = _layers_built_by(methods["__init__"], class_names, class_tables)
            for class_name, call in _layers_called_by(methods["forward"], layers):
                calls.setdefault(class_name, []).append(call)
    return calls


def _class_tables(tree: ast.Module, class_names: set[str]) -> dict[str, set[str]]:
    """Return the classes in each top-level dict, such as `LLAMA_ATTENTION_CLASSES`."""
    return {
        table: syntax.names_in(node.value) & class_names
        for node in tree.body
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Dict)
        for table in syntax.variables_set_in(node)
    }


def _layers_built_by(
    constructor: Function, class_names: set[str], class_tables: dict[str, set[str]]
) -> dict[str, set[str]]:
    """Return each attribute that a constructor sets, with the classes that it may be of."""
    layers: dict[str, set[str]] = {}
    for node in ast.walk(constructor):
        if not isinstance(node, ast.Assign) or dotted_parts(node.targets[0])[:1] != ["self"]:
            continue
        callees = set(map(last_name, syntax.calls_in(node.value)))
        built = callees & class_names
        attribute = last_name(node.targets[0])
        if len(built) > 1:
            # One layer may wrap the other, and we cannot tell which of them gets the call.
            layers[attribute] = set()
        else:
            layers[attribute] = built.union(*(class_tables.get(name, ()) for name in callees))
    return layers


def _layers_called_by(forward: Function, layers: dict[str, set[str]]) -> Iterator[tuple[str, Call]]:
    """Yield the class and the arguments of each call of a layer in a `forward` method."""
    layers = dict(layers)
    for node in ast.walk(forward):
        if isinstance(node, ast.For):
            # In `for index, layer in enumerate(self.layers)`, the last variable is the layer.
            iterated = syntax.names_in(node.iter) & layers.keys()
            variables = syntax.variables_set_in(node.target)
            if iterated and variables:
                layers[variables[-1]] = layers[min(iterated)]
        elif isinstance(node, ast.Call):
            callee = dotted_parts(node.func)
            if callee and callee[:-1] in ([], ["self"]):
                for class_name in sorted(layers.get(callee[-1], ())):
                    yield class_name, syntax.call_of(node)


def calls_of_method(
    method: str,
    ancestors: Sequence[tuple[str, Class]],
    *,
    replaced: frozenset[str] = frozenset(),
    as_layer: bool = False,
) -> Iterator[Call]:
    """Yield every call that the library makes to a method of a class.

    `ancestors` are the class and its bases, nearest first, each with its target. `replaced` are
    methods that a subclass overrides, so that the calls in them never happen. `as_layer` adds the
    calls by other layers: those reach a patched class, but never a subclass, which the library's
    models do not build.
    """
    never_run = set(replaced)
    for _, ancestor in ancestors:
        for site in ancestor.self_calls.get(method, ()):
            if site.caller not in never_run:
                yield site.call
        never_run.update(ancestor.members)  # these override those of the later ancestors

    if method != "forward" or not ancestors:
        return
    if as_layer:
        _, layer = ancestors[0]
        yield from layer.layer_calls
    if _PREPARE_INPUTS not in replaced and (call := _call_by_generate(ancestors)):
        yield call


def _call_by_generate(ancestors: Sequence[tuple[str, Class]]) -> Call | None:
    """Return how `generate` calls a model's `forward`, or None if it is not meant to generate."""
    model_target, model = ancestors[0]
    forward = model.members.get("forward")
    if not isinstance(forward, Signature):
        return None
    # Before transformers 4.52 every model inherits the method, even an encoder. So it counts only
    # if the model or one of its direct bases defines it.
    nearby_names = {path_of(target) for target in (model_target, *model.bases) if target}
    for target, ancestor in ancestors:
        if _PREPARE_INPUTS in ancestor.members:
            if path_of(target) not in nearby_names:
                return None
            keywords = sorted(ancestor.generation_inputs.intersection(forward.keywords))
            return Call(keywords=tuple(keywords), more=True)
    return None
