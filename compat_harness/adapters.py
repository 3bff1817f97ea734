"""Everything that differs between transformers releases."""

from __future__ import annotations

import re
from typing import Any

import torch
import transformers
from packaging.version import Version

from compat_harness.cells import Status, Stop

RELEASE = Version(transformers.__version__).release[:2]
# Before this, a model has one built-in attention path. It counts as eager.
SELECTS_ATTENTION = RELEASE >= (4, 36)

_DECLINED_PATH = re.compile(r"does not support .{0,40}attention", re.IGNORECASE)


def require_model_type(model_type: str) -> None:
    if model_type not in transformers.CONFIG_MAPPING:
        raise Stop(Status.UNSUPPORTED, f"this release has no model type {model_type!r}")


def load_arguments(attention: str, dtype: str) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "dtype" if RELEASE >= (4, 56) else "torch_dtype": getattr(torch, dtype)
    }
    if SELECTS_ATTENTION:
        arguments["attn_implementation"] = attention
    elif attention != "eager":
        raise Stop(Status.UNSUPPORTED, f"{attention} cannot be selected before transformers 4.36")
    return arguments


def declines_path(error: Exception) -> bool:
    """Whether `from_pretrained` raised this to refuse an attention path for the model."""
    return isinstance(error, ValueError) and bool(_DECLINED_PATH.search(str(error)))


def selected_attention(model: Any) -> str:
    return str(model.config._attn_implementation) if SELECTS_ATTENTION else "eager"


def plain_generation_config(model: Any) -> Any:
    """Greedy settings with no penalty or stop token, on the cache that the model asks for."""
    config = transformers.GenerationConfig(do_sample=False, use_cache=True, pad_token_id=0)
    cache = getattr(model.generation_config, "cache_implementation", None)
    if cache is not None:
        config.cache_implementation = cache
    return config


def training_arguments(device: str, **settings: Any) -> Any:
    on_cpu = "use_cpu" if RELEASE >= (4, 32) else "no_cuda"
    arguments = transformers.TrainingArguments(**settings, **{on_cpu: device == "cpu"})
    if arguments.n_gpu > 1:
        arguments._n_gpu = 1  # or Trainer spreads the model over every visible GPU
    return arguments
