"""Every shipped family in plain float64 torch, with no transformers, against its goldens."""

import json

import torch
from more_plain_models import MoreModels as Model
from plain_models import TOKENS
from safetensors.torch import load_file
from torch.nn import functional as F

from compat_harness.models.families import GOLDENS, shipped_families


def folded(gradient):
    rows = gradient.reshape(len(gradient), -1)
    return rows @ torch.cos(torch.arange(rows.shape[1]).double() * 2.4)


def measure(family):
    goldens, model = load_file(family.folder / GOLDENS), Model(family)
    logits = model.logits()
    F.cross_entropy(logits[:, :-1].flatten(0, 1), TOKENS[:, 1:].flatten()).backward()

    def gap(actual, name="logits"):
        return (actual - goldens[name]).abs().max().item()

    trained = {name: w for name, w in model.weights.items() if "correction" not in name}
    return {
        "logits": gap(logits),
        "gradients": max(gap(folded(w.grad), name) for name, w in trained.items()),
        "least_spread": min(w.std().item() for w in model.weights.values() if w.numel() > 4),
        "traits": [
            trait
            for trait in ("sliding_window", "softcap", "alibi", "sinks")
            if gap(Model(family, without=trait).logits()) > 0.5
        ],
    }


families = [
    family for family in shipped_families().values() if hasattr(Model, family.config["model_type"])
]
print(json.dumps({family.name: measure(family) for family in families}))
