"""Gives a shrunk model's settings values at which ignoring one of them shows.

With a window of 4,096, an epsilon of 1e-6 or a RoPE base at its default, a release that dropped
the setting would give the same outputs on a short input. So each gets an unusual value, and no two
of a kind get the same one, in case a release reads the wrong key.
"""

from __future__ import annotations

import re
from itertools import cycle
from typing import Any, Iterator

from compat_harness.models.shrinking.edits import Config, Edit, Place, is_count, sections

_WINDOW = 8  # a third of a row of the fixed tokens

# For each kind of setting: the keys that are of that kind, and the values to give them in turn.
_KINDS: tuple[tuple[str, tuple[float, ...]], ...] = (
    (r"rope_theta$|rotary_emb(edding)?_base$|rope_.*base|^theta$", (50.0, 230.0, 12.0, 900.0)),
    (r"(norm|ln|rms).*_(eps|epsilon)$|^(eps|epsilon)$", (0.02, 0.05, 0.01, 0.08, 0.035)),
    (r"soft_?cap|logit_cap|swiglu_limit|^clip_qkv$", (2.0, 3.0, 1.5, 2.5)),
    (r"^query_pre_attn_scalar$", (7, 11)),
    (
        r"(embedding|residual|attention|logits?|output|lm_head|key|_in|_out|mup_width)_multiplier$"
        r"|(logits?|attn|attention|residual|route|emb|embed|embedding|qk)_scal(e|ing)(_factor)?$"
        r"|route[dr]_scaling_factor$|^scale_(emb|depth)$",
        (0.7, 1.3, 0.55, 1.6, 0.85, 1.15),
    ),
)
_A_WINDOW = re.compile(
    r"sliding_window(_size)?$|attention_chunk_size$|^local_attention$|^attention_window(_size)?$"
    r"|^local_radius$|^index_topk$|^(mamba_)?chunk_size$|^relative_attention_num_buckets$"
    r"|^floor_scale$"
)


def edits(config: Config) -> Iterator[Edit]:
    """Yield an edit for each setting of the config, nested ones included, that should show."""
    kinds = [(re.compile(pattern), cycle(values)) for pattern, values in _KINDS]
    for place, section in sections(config):
        for key, value in section.items():
            if not _is_positive_number(value):
                continue
            unusual = next((values for pattern, values in kinds if pattern.search(key)), None)
            if unusual:
                new = next(unusual)
                new = next(unusual) if new == value else new
                yield Edit(place, {key: _of_same_type(new, value)}, is_trait=True)
        yield from _windows(place, section)


def _is_positive_number(value: Any) -> bool:
    return (is_count(value) or isinstance(value, float)) and value > 0


def _of_same_type(new: float, old: float) -> float:
    """Keep a whole number whole, since newer config classes check their types."""
    return max(round(new), 2) if is_count(old) else float(new)


def _windows(place: Place, section: Config) -> Iterator[Edit]:
    """Yield edits that bring each window inside a row of tokens, or inside the small image."""
    if section.get("use_sliding_window") is False:  # the model's checkpoints have none
        return
    for key, value in section.items():
        if _A_WINDOW.search(key) and is_count(value) and value > _WINDOW:
            yield Edit(place, {key: _WINDOW}, is_trait=True)
    if is_count(section.get("relative_attention_max_distance")):
        yield Edit(place, {"relative_attention_max_distance": 2 * _WINDOW}, is_trait=True)

    window, patch = section.get("window_size", 0), section.get("patch_size", ())
    if not is_count(window) or window <= 2:
        return
    if "vocab_size" in section:
        small = _WINDOW
    elif is_count(patch) and "spatial_merge_size" in section:  # it is given in pixels
        small = 2 * patch * section["spatial_merge_size"]
    else:
        small = 2
    if small < window:
        yield Edit(place, {"window_size": small}, is_trait=True)
