"""Shrinks what is neither a width nor a depth: vocabularies, positions, experts and images."""

from __future__ import annotations

import re
from typing import Any, Iterator

from compat_harness.models.recipes import EXPERT_COUNT, EXPERTS_PER_TOKEN
from compat_harness.models.shrinking.edits import (
    Config,
    Edit,
    Place,
    are_counts,
    is_count,
    sections,
)

VOCABULARY = 128
_FIRST_SPECIAL_TOKEN = 80
_USUAL_TOKENS = {"pad": 0, "bos": 1, "eos": 2}
_A_TOKEN = re.compile(r"token_(ids?|index)$|_(patch|start|end|placeholder|col)_id$|_token$")
_FEWEST_POSITIONS = 32  # a row of the fixed tokens must fit
_PATCHES_ON_A_SIDE = 4
_SIDE_OF_STAGED_IMAGE = 64  # a model with stages halves its image five times

# For each kind of key, the largest value that it keeps.
_CEILINGS = (
    (r"vocab_size|_vocab$|^num_embeddings$|codebook_size$|^n_words$|num_codevectors", VOCABULARY),
    (r"^original_max_position", 128),
    (r"max_position_embeddings$|^n_positions$|^n_ctx$|max_seq_len|max_target_positions", 512),
    (r"^max_source_positions$", 50),
    (EXPERTS_PER_TOKEN.pattern, 2),
    (r"^n_groups?$|^mamba_n_groups$|^num_expert_groups?$", 2),
    (r"^topk_group$", 1),
    (EXPERT_COUNT.pattern, 8),
    (r"^num_position_embeddings$|^num_patches$", _PATCHES_ON_A_SIDE**2),
    (r"^num_queries$|^num_denoising$|n_latents$|^latent_query_num$", 8),
    (r"^mm_tokens_per_image$|^num_query_tokens$|^num_frames$|^frames_per_clip$", 4),
    (r"^num_(quantizers|codebooks)$|^n_codebooks$", 4),
    (r"^base_channels$", 32),
    (r"^num_conv_pos_embeddings$", 16),
    (r"^num_conv_pos_embedding_groups$", 2),
)


def edits(place: Place, section: Config) -> Iterator[Edit]:
    """Yield edits that make a section's tables and images small."""
    for key, value in section.items():
        ceiling = next((most for pattern, most in _CEILINGS if re.search(pattern, key)), None)
        if ceiling and is_count(value) and value > ceiling:
            yield Edit(place, {key: ceiling})
        elif key == "max_position_embeddings" and is_count(value) and 0 < value < _FEWEST_POSITIONS:
            yield Edit(place, {key: _FEWEST_POSITIONS})
        elif key.endswith("suppress_tokens") and value:
            yield Edit(place, {key: None})
    side = _small_image_side(section)
    if side:
        stated = section["image_size"]
        yield Edit(place, {"image_size": side if is_count(stated) else [side] * len(stated)})


def image_resolutions(config: Config) -> Iterator[Edit]:
    """Yield the edit that fits a model's list of tiled resolutions to its shrunk tiles."""
    side = _small_image_side(config.get("vision_config") or {})
    if side and config.get("image_grid_pinpoints"):
        yield Edit((), {"image_grid_pinpoints": [[side, 2 * side], [2 * side, 2 * side]]})


def _small_image_side(section: Config) -> int | None:
    """Return the side of a small image for this section, or None if it needs no change."""
    stated, patch = section.get("image_size", ()), section.get("patch_size", ())
    if not (is_count(stated) or are_counts(stated)):
        return None
    has_stages = any(are_counts(section.get(key)) for key in ("depths", "hidden_sizes", "depth"))
    if are_counts(patch):
        patch = patch[-1]
    side = _PATCHES_ON_A_SIDE * patch if is_count(patch) else _SIDE_OF_STAGED_IMAGE
    if has_stages:
        side = max(side, _SIDE_OF_STAGED_IMAGE)
    return side if side < (stated if is_count(stated) else max(stated)) else None


def special_tokens(config: Config) -> Iterator[Edit]:
    """Yield edits that move the special tokens into the small vocabulary.

    Two keys that named the same token still do, in whichever sections they are.
    """
    moved: dict[int, int] = {}

    def small(key: str, token: Any) -> Any:
        if not is_count(token) or token < _FIRST_SPECIAL_TOKEN:
            return token
        usual = _USUAL_TOKENS.get(key.partition("_")[0])
        unused = min(_FIRST_SPECIAL_TOKEN + len(moved), VOCABULARY - 1)
        return moved.setdefault(token, unused if usual is None else usual)

    for place, section in sections(config):
        for key, value in section.items():
            if not _A_TOKEN.search(key) or key.startswith("num_") or "_per_" in key:
                continue
            new = [small(key, token) for token in value] if are_counts(value) else small(key, value)
            if new != value:
                yield Edit(place, {key: new})
