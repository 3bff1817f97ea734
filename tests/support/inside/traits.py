"""Ignores each RoPE base, window and scale of some types in turn, and says which ones show.

It finds the settings by their names, without the recipe's own list of traits. To ignore one is to
give it the value at which it does nothing, or the value that most models have.
"""

import copy
import json
import os
import re
import warnings
from dataclasses import replace

import transformers

from compat_harness.measure import fingerprints, loading
from compat_harness.models import recipes
from compat_harness.models.families import TypeFamily
from compat_harness.models.shrinking.edits import Edit, applied, sections

NEUTRAL_VALUES = {
    r"theta$|rope.*_base|rotary.*_base": 10_000,
    r"sliding_window(_size)?$|attention_window|^local_attention$|attention_chunk_size": 4096,
    r"soft_?cap": 10_000,
    r"(_multiplier|_scale|_scaling|_scaling_factor|_scalar)$|^scale_(emb|depth)$": 1,
}
# These set the first values of weights, weigh a loss, or give a tensor its shape.
NOT_SETTINGS = re.compile("init|loss|layer_?scale|depth_mult|(dim|ffn|channel|width)_mult|upscale")


def fingerprint_of(model_type, recipe):
    family = TypeFamily(model_type, model_type, recipe)
    model = loading.load(family, "eager", "float32", "cpu")
    return fingerprints.of(family.task.usual_outputs(model, "cpu"), family, "float32")


def ways_to_ignore(config):
    for place, section in sections(config):
        for key, value in section.items():
            is_set = type(value) in (int, float) and value > 0 and not NOT_SETTINGS.search(key)
            is_off = "window" in key and section.get("use_sliding_window") is False
            for pattern, neutral in NEUTRAL_VALUES.items():
                if is_set and not is_off and re.search(pattern, key):
                    yield Edit(place, {key: type(value)(neutral)})


def which_show(model_type):
    recipe = recipes.shipped_recipe(model_type)
    edits = list(ways_to_ignore(recipe.config))
    usual = fingerprint_of(model_type, recipe) if edits else None
    shows = {}
    for edit in edits:
        config = applied(copy.deepcopy(recipe.config), [edit])
        try:
            other = fingerprint_of(model_type, replace(recipe, config=config))
            shows[edit.paths[0]] = other is None or usual.distance_to(other) > usual.tolerance
        except Exception:  # the model cannot even run without it
            shows[edit.paths[0]] = True
    return shows


warnings.simplefilter("ignore")
transformers.logging.set_verbosity_error()
print(json.dumps({name: which_show(name) for name in os.environ["MODEL_TYPES"].split()}))
