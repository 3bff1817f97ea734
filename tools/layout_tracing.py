"""Works out how the size of each tensor of a model follows from the model's config.

tools/layouts.py runs this in an environment with torch and transformers. The model is built once,
on the meta device, from a config in which each number remembers the formula that made it. The
shapes that reach torch are then formulas, such as `num_attention_heads*head_dim`.
compat/facts/layouts.py describes the result, and evaluates it for a user's config.
"""

import builtins
import inspect
import math
import operator
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers

_FACTORIES = ("empty", "zeros", "ones", "randn", "rand", "full")
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "truediv": "/", "mod": "%"}
_HOLDS_KEYS = re.compile(
    r"k_proj|qkv|query_key_value|c_attn|kv_[ab]_proj|\.(key|k|wk|key_value)\.", re.I
)
_RECURRENT = re.compile(r"linear_attn|mamba|mlstm|Lightning|Delta|LinearAttention")
_ATTENTION = re.compile(r"attn|attention", re.I)
_LAYER_COUNT = re.compile(r"layers?$|depth|blocks$")


class Traced:
    """A number that knows its formula. Arithmetic on it gives another."""

    formula: str

    def __deepcopy__(self, memo: object) -> "Traced":
        return self

    def __ceil__(self) -> Any:
        return traced(math.ceil(plain(self)), f"ceil({self.formula})")


class TracedInt(Traced, int):
    """A traced integer."""


class TracedFloat(Traced, float):
    """A traced fraction, such as the ratio of a layer's width to the model's."""


def traced(value: Any, formula: str) -> Any:
    """Return a number with its formula."""
    number = TracedInt(value) if isinstance(value, int) else TracedFloat(value)
    number.formula = formula
    return number


def plain(value: Any) -> Any:
    """Return a number without its formula."""
    if not isinstance(value, Traced):
        return value
    return int.__int__(value) if isinstance(value, int) else float.__float__(value)  # type: ignore[arg-type]


def formula_of(value: Any) -> str:
    """Return a number's formula. That of an untraced number is the number."""
    return value.formula if isinstance(value, Traced) else repr(value)


def _arithmetic(name: str, sign: str, *, is_reflected: bool) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        left, right = (other, self) if is_reflected else (self, other)
        value = getattr(operator, name)(plain(left), plain(right))
        return traced(value, f"({formula_of(left)}{sign}{formula_of(right)})")

    return method


for _name, _sign in _OPERATORS.items():
    setattr(Traced, f"__{_name}__", _arithmetic(_name, _sign, is_reflected=False))
    setattr(Traced, f"__r{_name}__", _arithmetic(_name, _sign, is_reflected=True))


class _PassesForInt(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, int)

    def __call__(cls, value: Any = 0, *base: Any) -> Any:
        whole = int(plain(value), *base)
        return traced(whole, f"int({value.formula})") if isinstance(value, Traced) else whole


class _KeepsFormulas(metaclass=_PassesForInt):
    """Takes the place of `int` in a model's code, since the real one would drop the formula."""


def _traced_range(*bounds: Any) -> range:
    """Take the place of `range`, and note on the calling module what it counted to."""
    owner = sys._getframe(1).f_locals.get("self")
    if isinstance(owner, torch.nn.Module) and len(bounds) == 1:
        vars(owner).setdefault("_counts", []).append(bounds[0])
    return builtins.range(*bounds)


def _watch_torch() -> None:
    """Make each parameter keep the shape that it was asked for, formulas and all."""

    def watched(factory: Any) -> Any:
        def make(*arguments: Any, **options: Any) -> Any:
            tensor = factory(*arguments, **{**options, "device": "meta"})
            shape = options.get("size") or (
                arguments[0] if isinstance(arguments[0], tuple | list) else arguments
            )
            tensor.asked_shape = tuple(shape)
            return tensor

        return make

    def new_parameter(cls: Any, data: Any = None, requires_grad: bool = True) -> Any:
        parameter = original(cls, data, requires_grad)
        parameter.asked_shape = getattr(data, "asked_shape", tuple(parameter.shape))
        return parameter

    for name in _FACTORIES:
        setattr(torch, name, watched(getattr(torch, name)))
    for layer in (torch.nn.Linear, torch.nn.Embedding):  # drawing weights is slow, even on meta
        layer.reset_parameters = lambda self: None
    original = torch.nn.Parameter.__new__
    torch.nn.Parameter.__new__ = new_parameter


def _sections(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a config and each config inside it, after the prefix that its keys have."""
    yield prefix, config
    for key, value in vars(config).items():
        if isinstance(value, transformers.PretrainedConfig):
            yield from _sections(value, f"{prefix}{key}.")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _derived_values(section: Any, prefix: str) -> dict[str, Any]:
    """Return the section's values as its class works them out from traced arguments."""
    arguments = {
        name: traced(vars(section)[name], prefix + name)
        for name, parameter in inspect.signature(type(section).__init__).parameters.items()
        if _is_number(parameter.default) and _is_number(vars(section).get(name))
    }
    try:
        return dict(vars(type(section)(**arguments)))
    except Exception:  # it needs more arguments, so its defaults are taken as they are
        return {}


def _trace_config(config: Any) -> dict[str, str]:
    """Trace every number of a config in place, and return each key's default as a formula."""
    defaults = {}
    for prefix, section in list(_sections(config)):
        derived = _derived_values(section, prefix)
        for key, value in list(vars(section).items()):
            if _is_number(value):
                formula = (
                    formula_of(derived.get(key)) if derived.get(key) == value else prefix + key
                )
                defaults[prefix + key] = repr(value) if formula == prefix + key else formula
                vars(section)[key] = traced(value, prefix + key)
            elif (
                isinstance(value, list)
                and value
                and all(map(_is_number, value))
                and len(set(value)) == 1
            ):
                defaults[prefix + key] = repr(value[0])  # a size for each layer
                vars(section)[key] = [traced(item, prefix + key) for item in value]
    return defaults


def _kind_of(name: str, parameter: Any, owner: Any, model: Any) -> str:
    """Return what a tensor is for. compat/facts/layouts.py lists the kinds."""
    if owner is model.get_output_embeddings() and parameter.ndim == 2:
        return "head"
    if isinstance(owner, torch.nn.Embedding):
        return "embedding"
    if parameter.ndim >= 2 and re.search(r"(?<!shared_)experts\.", name) and "bias" not in name:
        return "expert"
    if parameter.ndim != 2 or not re.search("Linear|Conv1D", str(type(owner).__mro__)):
        return "other"
    is_recurrent = (
        _RECURRENT.search(name + type(model.get_submodule(name.rsplit(".", 2)[0])).__name__)
        if name.count(".") > 1
        else None
    )
    if _HOLDS_KEYS.search(name) and not is_recurrent:
        return "keys"
    return "attention" if _ATTENTION.search(name) and not is_recurrent else "linear"


def _shape_of(parameter: Any, owner: Any) -> list[str]:
    asked = getattr(parameter, "asked_shape", ())
    shape = asked if tuple(map(plain, asked)) == tuple(parameter.shape) else parameter.shape
    formulas = [formula_of(size) for size in shape] or ["1"]
    is_transposed = type(owner).__name__ == "Conv1D"  # GPT-2's linear layer
    return formulas[::-1] if is_transposed else formulas


class _Walker:
    """Turns a built model into groups, as compat/facts/layouts.py describes them."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._seen: set[int] = set()
        self._sections = list(_sections(model.config))

    def tensors_in(self, module: Any, path: str) -> list[Any]:
        """Return a module's tensors as `[kind, *shape]`, and its repeated layers as groups."""
        found: list[Any] = []
        for name, parameter in module.named_parameters(recurse=False):
            kind = _kind_of(path + name, parameter, module, self._model)
            if id(parameter) not in self._seen or kind == "head":  # tying is the config's to say
                found.append([kind, *_shape_of(parameter, module)])
            self._seen.add(id(parameter))
        head = self._model.get_output_embeddings()
        for name, child in sorted(module.named_children(), key=lambda item: item[1] is head):
            count = (
                self._count_of(child, module)
                if isinstance(child, torch.nn.ModuleList | torch.nn.ModuleDict)
                else None
            )
            if count is None:
                found += self.tensors_in(child, f"{path}{name}.")
            else:
                found += self._groups(child, count, f"{path}{name}.")
        return found

    def _count_of(self, layers: Any, owner: Any) -> Any:
        """Return the traced number that says how many layers there are, if there is one."""
        settings = vars(getattr(owner, "config", self._model.config))
        named = [value for key, value in settings.items() if _LAYER_COUNT.search(key)]
        counts = [*vars(layers).get("_counts", ()), *vars(owner).get("_counts", ()), *named]
        return next(
            (
                count
                for count in counts
                if isinstance(count, Traced) and plain(count) == len(layers)
            ),
            None,
        )

    def _groups(self, layers: Any, count: Any, path: str) -> list[Any]:
        """Return one group for each set of layers that have some part in common."""
        layers_with: dict[str, list[int]] = {}
        parts: dict[str, list[Any]] = {}
        for index, (name, layer) in enumerate(layers.named_children()):
            tensors = self.tensors_in(layer, f"{path}{name}.")
            for text, copies in Counter(map(repr, tensors)).items():
                tensor = next(tensor for tensor in tensors if repr(tensor) == text)
                for copy in range(copies):
                    layers_with.setdefault(f"{text}{copy}", []).append(index)
                    parts[f"{text}{copy}"] = tensor
        groups: dict[tuple[int, ...], list[Any]] = {}
        for key, indices in layers_with.items():
            groups.setdefault(tuple(indices), []).append(parts[key])
        return [
            {"count": count.formula, **self._choice(indices, count), "of": tensors}
            for indices, tensors in groups.items()
        ]

    def _choice(self, indices: tuple[int, ...], count: Any) -> dict[str, Any]:
        """Return the rules that pick just these layers, and their share in case none applies."""
        if len(indices) == count:
            return {}
        prefix = count.formula.strip("(").rpartition(".")[0]
        prefix, section = next(
            (item for item in self._sections if item[0].rstrip(".") == prefix), self._sections[0]
        )
        rules = [
            rule
            for rule, picks in _rules(vars(section), prefix, plain(count))
            if tuple(index for index in range(count) if picks(index)) == indices
        ]
        return {"where": rules, "share": round(len(indices) / plain(count), 5)}


def _rules(
    settings: dict[str, Any], prefix: str, count: int
) -> Iterator[tuple[str, Callable[[int], bool]]]:
    """Yield the ways in which configs say what kind each layer is, as formulas in `layer`."""
    for rule, picks in _positive_rules(settings, prefix, count):
        yield rule, picks
        yield f"not({rule})", lambda layer, picks=picks: not picks(layer)  # type: ignore[misc]


def _positive_rules(settings: dict[str, Any], prefix: str, count: int) -> Iterator[tuple[str, Any]]:
    numbers = {key: plain(value) for key, value in settings.items() if isinstance(value, TracedInt)}
    for key, value in settings.items():
        name = prefix + key
        if (
            isinstance(value, list | tuple | str)
            and len(value) == count
            and not _LAYER_COUNT.search(key)
        ):
            for kind in {item for item in value if isinstance(item, str | int)}:
                yield (
                    f"{name}[layer]=={plain(kind)!r}",
                    lambda layer, kinds=value, kind=kind: kinds[layer] == kind,
                )
        elif isinstance(value, list | tuple) and re.search("layer|ind", key):
            yield f"layer in {name}", lambda layer, listed=value: layer in listed
        elif key in numbers and re.search("dense|start|first", key):
            yield f"layer<{name}", lambda layer, first=numbers[key]: layer < first
        elif numbers.get(key) and re.search("period|interval|step|every|freq|pattern", key):
            period, offset = numbers[key], key.replace("period", "offset")
            yield f"(layer+1)%{name}==0", lambda layer, period=period: (layer + 1) % period == 0
            yield f"layer%{name}==0", lambda layer, period=period: layer % period == 0
            if offset != key and offset in numbers:
                rule = f"layer%{name}=={prefix}{offset}"
                yield rule, lambda layer, period=period, at=numbers[offset]: layer % period == at


def trace(model_class: Any, config: Any) -> dict[str, Any]:
    """Return the layout of a model. This patches torch for good, so run it in a fork."""
    for name, module in list(sys.modules.items()):
        if re.match(r"transformers\.models\.\w+\.(modeling|configuration)_", name):
            vars(module).update(int=_KeepsFormulas, range=_traced_range)
    _watch_torch()
    defaults = _trace_config(config)
    transformers.PreTrainedModel.initialize_weights = lambda self: None
    with torch.device("meta"):
        wants_text_alone = model_class.config_class is not type(config)
        model = model_class(config.get_text_config() if wants_text_alone else config)
    tensors = _Walker(model).tensors_in(model, "")
    head, embeddings = (
        model.get_output_embeddings(),
        [module for module in model.modules() if isinstance(module, torch.nn.Embedding)],
    )
    aliases = {
        prefix + key: prefix + other
        for prefix, section in _sections(config)
        for pair in section.attribute_map.items()
        for key, other in (pair, pair[::-1])
    }
    used = _keys_used(repr(tensors), defaults)
    return {
        "tensors": tensors,
        "defaults": {key: defaults[key] for key in sorted(used)},
        "aliases": {key: other for key, other in aliases.items() if key in used},
        "tied": any(getattr(head, "weight", None) is embedding.weight for embedding in embeddings),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
    }


def _keys_used(text: str, defaults: dict[str, str]) -> set[str]:
    """Return the keys that formulas name, with those that their defaults name in turn."""
    used: set[str] = set()
    while new := (set(re.findall(r"[\w.]+", text)) & defaults.keys()) - used:
        used |= new
        text = " ".join(defaults[key] for key in new)
    return used
