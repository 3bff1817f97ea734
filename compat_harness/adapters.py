"""Everything that differs between transformers releases."""

from __future__ import annotations

import re
import sys
from typing import Any, Callable
from unittest import mock

import torch
import transformers
from packaging.version import Version

from compat_harness.cells import FLASH_2, Status, Stop

RELEASE = Version(transformers.__version__).release[:2]
# Before this, a model has one built-in attention path. It counts as eager.
SELECTS_ATTENTION = RELEASE >= (4, 36)

_FIRST_RELEASES = {
    "sdpa": (4, 36),
    "flex_attention": (4, 47),
    FLASH_2: (4, 34),
    "flash_attention_3": (4, 53),
    "flash_attention_4": (5, 4),
}
_DECLINES = re.compile(
    r"does not (support|use)|is not supported|dispatched on CPU or disk|requires at least version",
    re.IGNORECASE,
)
_AVAILABILITY_TESTS = ("is_flash_attn_available", "is_flash_attn_2_available")
_DISPATCH_TESTS = (
    "_check_and_enable_flash_attn_2",
    "_flash_attn_2_can_dispatch",
    "_flash_attn_can_dispatch",
)


def require_model_type(model_type: str) -> None:
    if model_type not in transformers.CONFIG_MAPPING:
        raise Stop(Status.UNSUPPORTED, f"this release has no model type {model_type!r}")


def load_arguments(attention: str, dtype: str) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "dtype" if RELEASE >= (4, 56) else "torch_dtype": getattr(torch, dtype)
    }
    first = _FIRST_RELEASES.get(attention, (0, 0))
    if first > RELEASE:
        since = ".".join(map(str, first))
        raise Stop(
            Status.UNSUPPORTED, f"{attention} cannot be selected before transformers {since}"
        )
    if SELECTS_ATTENTION:
        arguments["attn_implementation"] = attention
    elif attention == FLASH_2:
        arguments["use_flash_attention_2"] = True
    return arguments


def require_own_flash(auto_class: Any, model_type: str, attention: str) -> None:
    """From 5.3, a model may swap the flash path that was asked for with a kernel from the Hub."""
    if RELEASE >= (5, 3) and attention.startswith("flash"):
        model = auto_class._model_mapping.get(transformers.CONFIG_MAPPING[model_type], None)
        allowed = getattr(model, "_compatible_flash_implementations", None)
        if allowed and attention not in allowed:
            raise Stop(Status.UNSUPPORTED, f"this model uses {allowed[0]} in place of {attention}")


def declines_path(error: Exception) -> bool:
    """Whether this was raised to refuse an attention path for the model."""
    text = str(error)
    about_attention = re.search("attention|attn|sdpa", text, re.IGNORECASE)
    refusal = isinstance(error, (ValueError, ImportError, NotImplementedError))
    return refusal and bool(about_attention and _DECLINES.search(text))


def selected_attention(model: Any) -> str:
    if SELECTS_ATTENTION:
        return str(model.config._attn_implementation)
    return FLASH_2 if getattr(model.config, "_flash_attn_2_enabled", False) else "eager"


def vocabulary_size(model: Any) -> int:
    config = model.config
    return int(getattr(config, "vocab_size", None) or config.get_text_config().vocab_size)


def allow_flash_attn_without_gpu() -> None:
    """Let transformers' own tests for flash-attn, and nothing else, believe that there is a GPU.

    Their other demands, such as the oldest flash-attn, stay in force.
    """
    from transformers.utils import import_utils

    for name in _AVAILABILITY_TESTS:
        original: Any = getattr(import_utils, name, None)
        if original:
            replacement = _as_if_on_gpu(original)
            getattr(original, "cache_clear", lambda: None)()
            for module in [m for key, m in sys.modules.items() if key.startswith("transformers")]:
                if vars(module).get(name) is original:
                    setattr(module, name, replacement)
    for name in _DISPATCH_TESTS:
        method = vars(transformers.PreTrainedModel).get(name)
        if isinstance(method, classmethod):
            setattr(transformers.PreTrainedModel, name, classmethod(_as_if_on_gpu(method.__func__)))
        elif method:
            setattr(transformers.PreTrainedModel, name, _as_if_on_gpu(method))


def _as_if_on_gpu(function: Callable[..., Any]) -> Callable[..., Any]:
    from transformers.utils import import_utils

    forget = getattr(import_utils.is_torch_cuda_available, "cache_clear", lambda: None)

    def passing_through(*arguments: Any, **options: Any) -> Any:
        available = mock.patch("torch.cuda.is_available", return_value=True)
        with available, mock.patch("torch.version.cuda", "12.0"):
            forget()
            try:
                return function(*arguments, **options)
            finally:
                forget()

    return passing_through


def plain_generation_config(model: Any) -> Any:
    """Greedy settings with no penalty or stop token, on the cache that the model asks for."""
    config = transformers.GenerationConfig(do_sample=False, use_cache=True, pad_token_id=0)
    config.decoder_start_token_id = getattr(model.generation_config, "decoder_start_token_id", None)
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
