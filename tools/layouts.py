"""Rewrite compat/facts/layouts.jsonl, from which the doctor counts a model's parameters.

Usage: PYTHON tools/layouts.py [TYPE...]

PYTHON has torch and the newest transformers. With no TYPE, every type that reads or writes text is
traced. layout_tracing.py does that, in a fork for each type.
"""

import copy
import importlib
import json
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT)]

import transformers  # noqa: E402
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES  # noqa: E402

from compat.facts import layouts  # noqa: E402
from compat_harness.models import recipes  # noqa: E402
from tools import layout_tracing  # noqa: E402

TABLE = ROOT / "compat/facts/layouts.jsonl"
TASKS = (
    "causal decoder", "image-text decoder", "audio-text decoder", "encoder-decoder",
    "masked language model", "speech to text",
)  # fmt: skip
FULL_SIZE_WEIGHT = 50  # how much more an error counts at full size than on a tiny model
# Settings that change which tensors a model has. A type that has the key is traced with each too.
SWITCHES: tuple[dict[str, Any], ...] = (
    {"new_decoder_architecture": True},
    {"multi_query": False},
    {"q_lora_rank": None},
    {"feed_forward_proj": "gated-gelu"},
)


def class_of(model_type: str) -> Any:
    """Return the class that a type's recipe uses, or else its causal language model."""
    entry = recipes.index().get(model_type)
    if entry and entry.task in TASKS:
        return getattr(transformers, recipes.shipped_recipe(model_type).config["architectures"][0])
    return getattr(transformers, MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[model_type])


def trace_type(model_type: str, settings: dict[str, Any]) -> str:
    """Return a type's layout with these settings as JSON, or "" if they build no model."""
    try:
        names = settings.get("architectures")
        model_class = getattr(transformers, names[0]) if names else class_of(model_type)
        config = transformers.CONFIG_MAPPING[model_type].from_dict(copy.deepcopy(settings))
        return json.dumps(layout_tracing.trace(model_class, config))
    except Exception as error:
        print(f"{model_type}: {error!r:.120}", file=sys.stderr)
        return ""


def trace_in_a_fork(model_type: str, settings: dict[str, Any]) -> Any:
    """Return the layout, or None. Tracing patches torch, so no process is used twice."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            return json.loads(pool.submit(trace_type, model_type, settings).result() or "null")
        except BrokenProcessPool:
            print(f"{model_type}: the process died", file=sys.stderr)
            return None


def usual_layout(model_type: str) -> Any:
    """Return the layout of a type's default config or of its recipe, whichever counts both better.

    A default config may build no model, or lack a kind of layer that real checkpoints have.
    """
    default_config = recipes.full_size_configs().get(model_type, {})
    traces = [(trace_in_a_fork(model_type, {}), default_config)]
    if recipes.index().get(model_type, recipes.IndexEntry()).task in TASKS:
        tiny_config = recipes.shipped_recipe(model_type).config
        if tiny := trace_in_a_fork(model_type, tiny_config):
            tiny["defaults"] = full_size_defaults(tiny["defaults"], default_config)
            traces.append((tiny, tiny_config))
    real_counts = [(layout.pop("parameters"), config) for layout, config in traces if layout]

    def error(layout: dict[str, Any]) -> float:
        errors = [
            abs(sum(tensor.parameters for tensor in layouts.evaluate(layout, config)) / real - 1)
            for real, config in real_counts
        ]
        return round(float(FULL_SIZE_WEIGHT * errors[0] + sum(errors[1:])), 2)

    return min((layout for layout, _ in traces if layout), key=error, default=None)


def full_size_defaults(tiny_defaults: dict[str, str], config: dict[str, Any]) -> dict[str, str]:
    """Return the defaults that are formulas, and the default config's numbers for the others."""
    values = layouts.flattened(config)
    defaults = {}
    for key, formula in tiny_defaults.items():
        if not formula[0].isdecimal():
            defaults[key] = formula
        elif type(values.get(key)) in (int, float):
            defaults[key] = repr(values[key])
        elif key == "head_dim":
            defaults[key] = "(hidden_size//num_attention_heads)"
        elif key == "num_key_value_heads":
            defaults[key] = "num_attention_heads"
    return defaults


def switches_of(model_type: str) -> list[dict[str, Any]]:
    """Return the switches that differ from a type's defaults, and any other class that it has."""
    config = recipes.full_size_configs().get(model_type, {})
    switches = [
        switch
        for switch in SWITCHES
        if any(config.get(key, value) != value for key, value in switch.items())
    ]
    # Such as BART's decoder alone, or the text model of one that also reads images.
    causal_class = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(model_type)
    if causal_class and causal_class != class_of(model_type).__name__:
        switches.append({"architectures": [causal_class]})
    return switches


def switched_layouts(model_type: str) -> Iterator[dict[str, Any]]:
    """Yield a layout for each switch that the type takes."""
    for switch in switches_of(model_type):
        if layout := trace_in_a_fork(model_type, switch):
            del layout["parameters"]
            yield {"when": switch, **layout}


def main() -> None:
    """Trace the types, and write them into the table beside those that it has."""
    transformers.logging.set_verbosity_error()
    importlib.import_module("transformers.models.llama.modeling_llama")  # most of what a fork needs
    with_text = [name for name, entry in recipes.index().items() if entry.task in TASKS]
    table = dict(map(json.loads, TABLE.read_text().splitlines())) if TABLE.exists() else {}
    for model_type in sys.argv[1:] or sorted({*with_text, *MODEL_FOR_CAUSAL_LM_MAPPING_NAMES}):
        if usual := usual_layout(model_type):
            table[model_type] = [*switched_layouts(model_type), {"when": {}, **usual}]
    lines = [json.dumps(item, separators=(",", ":")) for item in sorted(table.items())]
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
