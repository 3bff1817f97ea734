"""Shrinks how deep a model is, and keeps one layer of each kind.

A config tells layers apart in three ways: a list with an entry for each layer (`layer_types`), a
list of the layers that are special (`global_attn_indexes`), or a rule ("every sixth", "the first
three"). All three are rewritten together with the number of layers, as one edit.
"""

from __future__ import annotations

import re
from typing import Any

from compat_harness.models.shrinking.edits import (
    REMOVED,
    Config,
    Edit,
    Place,
    are_counts,
    first_key,
    is_count,
)

_MAIN_DEPTH_KEYS = ("num_hidden_layers", "num_layers", "n_layer", "n_layers", "depth", "layers")
_A_DEPTH = re.compile(r"(layers?|depth|blocks)$")
_NOT_A_DEPTH = re.compile(
    r"feat_extract|feature_layer|select|index|_id$|(max|min)_depth|per_|every|topk"
)
_STAGE_DEPTHS = re.compile(
    r"depths?$|blocks_per_stage|num_block|numb_of_layers|block_sizes|layers_per"
)
# A list of the layers that are special.
_SPECIAL_LAYERS = re.compile(r"(indexes|indices|idxs?|_ids|_layers|_blocks|layer_idx)$")
# A list of the layers whose outputs are used, and of which there must be as many as before.
_TAPPED_LAYERS = re.compile(r"out_indices|deepstack|intermediate_layers|feature_layer|hook")
_A_PERIOD = re.compile(
    r"(pattern|period|interval|_freq|frequency|sparse_step|every_n_layers|_every|layer_group_size)$"
)
_A_LEADING_COUNT = re.compile(
    r"first_k|dense_layers|_offset$|layer_start|start_index|shared_layers|hash_layers|dense_mlp_idx"
)
_MOST_KINDS = 5


def edit(place: Place, section: Config, fewest: int) -> Edit:
    """Return the edit that leaves a section with few layers, but with at least `fewest`."""
    main_key = first_key(section, *_MAIN_DEPTH_KEYS)
    values: dict[str, Any] = {
        key: min(value, fewest)
        for key, value in section.items()
        if key != main_key and _is_other_depth(key, value)
    }
    # At least two in each stage, since every other block of a Swin shifts its windows.
    stages = {
        key: [min(depth, fewest) for depth in value]
        for key, value in section.items()
        if _STAGE_DEPTHS.search(key) and are_counts(value)
    }
    if stages:  # its `num_layers`, if it has one, counts the stages
        return Edit(place, {**values, **stages})

    lengths = [len(value) for key, value in section.items() if _is_list_of_kinds(key, value)]
    depth = section[main_key] if main_key else max(lengths, default=0)
    if depth > fewest:
        new_depth, dependent = _fewer_layers(section, depth, fewest)
        values.update(dependent)
        if main_key:
            values[main_key] = new_depth
    return Edit(place, values)


def _is_list_of_kinds(key: str, value: Any) -> bool:
    return isinstance(value, list) and key.endswith(("_types", "_type"))


def _is_other_depth(key: str, value: Any) -> bool:
    """Say whether a key is the depth of a further stack, such as a decoder's."""
    is_rule = _A_PERIOD.search(key) or _A_LEADING_COUNT.search(key) or _NOT_A_DEPTH.search(key)
    return is_count(value) and value > 2 and bool(_A_DEPTH.search(key)) and not is_rule


def _fewer_layers(section: Config, depth: int, fewest: int) -> tuple[int, dict[str, Any]]:
    """Return the new depth, and new values for all that depends on it."""
    per_layer = {
        key: value
        for key, value in section.items()
        if isinstance(value, (list, str)) and len(value) == depth and _is_per_layer(key, value)
    }
    index_lists = {
        key: value for key, value in section.items() if are_counts(value) and key not in per_layer
    }
    tapped = {key: value for key, value in index_lists.items() if _TAPPED_LAYERS.search(key)}
    special = {
        key: value
        for key, value in index_lists.items()
        if _SPECIAL_LAYERS.search(key) and key not in tapped and "token" not in key
    }
    fewest = max([fewest, *(len(taps) + 1 for taps in tapped.values() if len(taps) > 1)])
    kept = _one_of_each_kind(depth, per_layer, special, min(fewest, depth))

    values: dict[str, Any] = {}
    for key, entries in per_layer.items():
        chosen = [entries[layer] for layer in kept]
        values[key] = "".join(chosen) if isinstance(entries, str) else chosen
    for key, layers in special.items():
        values[key] = [new for new, old in enumerate(kept) if old in layers]
    for key, taps in tapped.items():
        if min(taps) >= 0:  # a negative index counts from the end, and stays valid
            end = len(kept) + 1 if max(taps) >= depth else len(kept)
            values[key] = list(range(end - len(taps), end))
    if "stage_names" in section:
        values.update(stage_names=REMOVED, out_features=REMOVED)
    return len(kept), {**_shortened_rules(section), **values}


def _is_per_layer(key: str, value: Any) -> bool:
    if isinstance(value, str):
        return "pattern" in key  # one letter for each layer
    is_all_layers = value == list(range(len(value))) and _SPECIAL_LAYERS.search(key)
    return not is_all_layers and not re.search("stage_names|size$|token", key)


def _one_of_each_kind(
    depth: int, per_layer: dict[str, Any], special: dict[str, list[int]], fewest: int
) -> list[int]:
    """Return which of the layers to keep, in order."""
    # A list in which most entries differ, such as one of drop rates, does not sort layers in kinds.
    telling = [
        [repr(entry) for entry in entries]
        for entries in per_layer.values()
        if len(set(map(repr, entries))) <= _MOST_KINDS
    ]
    kinds = [
        (
            *(entries[layer] for entries in telling),
            *(layer in layers for layers in special.values()),
        )
        for layer in range(depth)
    ]
    kept = sorted({kinds.index(kind) for kind in kinds})
    if kinds[kept[-1]] != kinds[-1]:  # some models insist on the kind of their last layer
        kept.append(depth - 1)
    spare = [layer for layer in range(depth) if layer not in kept]
    return sorted(kept + spare[: max(fewest - len(kept), 0)])


def _shortened_rules(section: Config) -> dict[str, int]:
    """Return "every sixth layer" as "every second", and "the first three" as "the first"."""
    rules = {}
    for key, value in section.items():
        if not is_count(value) or re.search("vocab|token|rope|ngram", key.replace("no_rope", "")):
            continue
        if _A_PERIOD.search(key) and value > 2:
            rules[key] = 2
        elif _A_LEADING_COUNT.search(key) and value > 1:
            rules[key] = 1
    return rules
