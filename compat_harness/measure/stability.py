"""Makes sure that rounding cannot move the outputs of a new tiny checkpoint."""

from __future__ import annotations

import torch

from compat_harness.measure import fingerprints, loading
from compat_harness.models import shrinking
from compat_harness.models.families import TypeFamily
from compat_harness.models.recipes import Recipe

_NUDGE = 2e-6  # some ten times what rounding in float32 does to a weight
_NUDGES = 2


def stable_recipe(model_type: str) -> Recipe:
    """Shrink a model type with the installed transformers, or raise `CannotShrinkError`."""
    return shrinking.make_recipe(model_type, is_stable)


def is_stable(recipe: Recipe, model_type: str) -> bool:
    """Load the recipe as a sweep would. Say whether its fingerprint survives nudged weights.

    If it does, then no router is near a tie, and other processors will give the same fingerprint.
    """
    family = TypeFamily(model_type, model_type, recipe)
    model = loading.load(family, "eager", "float32", "cpu")
    usual = fingerprints.of(family.task.usual_outputs(model, "cpu"), family, "float32")
    for seed in range(_NUDGES):
        generator = torch.Generator().manual_seed(seed)
        with torch.no_grad():
            for weight in model.parameters():
                weight *= 1 + _NUDGE * torch.randn(weight.shape, generator=generator)
        nudged = fingerprints.of(family.task.usual_outputs(model, "cpu"), family, "float32")
        if usual is None or nudged is None or usual.differs_from(nudged):
            return False
    return True
