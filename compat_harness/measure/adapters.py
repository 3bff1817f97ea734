"""Hides the differences between transformers releases, from 4.31 on, from the rest of the harness.

No other module asks which release is installed.
"""

from __future__ import annotations

import inspect
import re
import sys
from typing import Any, Callable
from unittest import mock

import torch
import transformers
from packaging.version import Version

from compat_harness.cells import FLASH_2, FLEX, Status, Stop

RELEASE = Version(transformers.__version__).release[:2]
# Before `attn_implementation`, a model had one built-in attention path. It counts as eager.
SELECTS_ATTENTION = RELEASE >= (4, 36)

# The release from which each attention path can be asked for.
_FIRST_RELEASES = {
    "sdpa": (4, 36),
    FLEX: (4, 47),
    FLASH_2: (4, 34),
    "flash_attention_3": (4, 53),
    "flash_attention_4": (5, 4),
}
# How releases word it when they refuse an attention path for a model.
_ABOUT_ATTENTION = re.compile("attention|attn|sdpa", re.IGNORECASE)
_REFUSAL = re.compile(
    r"does not (support|use)|is not supported|dispatched on CPU or disk|requires at least version",
    re.IGNORECASE,
)
# The names under which releases test whether flash-attn can run: functions of `import_utils`,
# and methods of `PreTrainedModel`.
_AVAILABILITY_FUNCTIONS = ("is_flash_attn_available", "is_flash_attn_2_available")
_DISPATCH_METHODS = (
    "_check_and_enable_flash_attn_2",
    "_flash_attn_2_can_dispatch",
    "_flash_attn_can_dispatch",
)


def require_model_type(model_type: str) -> None:
    """Stop the cell as unsupported if this release does not have the model type."""
    if model_type not in transformers.CONFIG_MAPPING:
        raise Stop(Status.UNSUPPORTED, f"this release has no model type {model_type!r}")


def load_arguments(attention: str, dtype: str) -> dict[str, Any]:
    """Return the arguments with which `from_pretrained` selects an attention path and a dtype."""
    first = _FIRST_RELEASES.get(attention, (0, 0))
    if first > RELEASE:
        detail = f"{attention} cannot be selected before transformers {first[0]}.{first[1]}"
        raise Stop(Status.UNSUPPORTED, detail)

    dtype_keyword = "dtype" if RELEASE >= (4, 56) else "torch_dtype"
    arguments: dict[str, Any] = {dtype_keyword: getattr(torch, dtype)}
    if SELECTS_ATTENTION:
        arguments["attn_implementation"] = attention
    elif attention == FLASH_2:
        arguments["use_flash_attention_2"] = True
    return arguments


def require_own_flash(auto_class: Any, model_type: str, attention: str) -> None:
    """Stop the cell if the model would swap this flash path for a kernel from the Hub."""
    if RELEASE < (5, 3) or not attention.startswith("flash"):
        return
    model_class = auto_class._model_mapping.get(transformers.CONFIG_MAPPING[model_type], None)
    allowed = getattr(model_class, "_compatible_flash_implementations", None)
    if allowed and attention not in allowed:
        raise Stop(Status.UNSUPPORTED, f"this model uses {allowed[0]} in place of {attention}")


def declines_path(error: Exception) -> bool:
    """Say whether an error is the release's way to refuse an attention path for a model."""
    if not isinstance(error, (ValueError, ImportError, NotImplementedError)):
        return False
    return bool(_ABOUT_ATTENTION.search(str(error)) and _REFUSAL.search(str(error)))


def compiles_flex() -> bool:
    """Say whether this release compiles flex_attention. The first that had the path did not."""
    module = sys.modules.get("transformers.integrations.flex_attention")
    return hasattr(module, "WrappedFlexAttention")


def selected_attention(model: Any) -> str:
    """Return the attention path that a loaded model's config names."""
    if SELECTS_ATTENTION:
        return str(model.config._attn_implementation)
    return FLASH_2 if getattr(model.config, "_flash_attn_2_enabled", False) else "eager"


def vocabulary_size(model: Any) -> int:
    """Return the number of token ids, which a multimodal model keeps in a nested config."""
    config = model.config
    return int(getattr(config, "vocab_size", None) or config.get_text_config().vocab_size)


def takes_positions(model: Any) -> bool:
    """Say whether the model takes `position_ids`."""
    # A wrapper's own `forward` is often just `*args, **kwargs`, so look at the models inside it.
    return any(
        "position_ids" in inspect.signature(type(module).forward).parameters
        for module in model.modules()
        if isinstance(module, transformers.PreTrainedModel)
    )


def plain_generation_config(model: Any) -> Any:
    """Return greedy settings with no penalty or stop token, on the cache that the model wants."""
    own = model.generation_config
    config = transformers.GenerationConfig(do_sample=False, use_cache=True, pad_token_id=0)
    config.decoder_start_token_id = getattr(own, "decoder_start_token_id", None)
    cache = getattr(own, "cache_implementation", None)
    if cache is not None:
        config.cache_implementation = cache
    return config


def training_arguments(device: str, **settings: Any) -> Any:
    """Return `TrainingArguments` with these settings, that train on this one device."""
    cpu_keyword = "use_cpu" if RELEASE >= (4, 32) else "no_cuda"
    arguments = transformers.TrainingArguments(**settings, **{cpu_keyword: device == "cpu"})
    if arguments.n_gpu > 1:
        arguments._n_gpu = 1  # or Trainer spreads the model over every visible GPU
    return arguments


def allow_flash_attn_without_gpu() -> None:
    """Let transformers' own tests for flash-attn, and nothing else, believe that there is a GPU.

    The emulator needs this. The tests' other demands, such as the oldest flash-attn, stay in force.
    """
    from transformers.utils import import_utils

    for name in _AVAILABILITY_FUNCTIONS:
        original = getattr(import_utils, name, None)
        if original is not None:
            _forget_cached_answers(original)
            _replace_in_transformers(name, original, _as_if_on_gpu(original))

    base_class = transformers.PreTrainedModel
    for name in _DISPATCH_METHODS:
        method = vars(base_class).get(name)
        if isinstance(method, classmethod):
            setattr(base_class, name, classmethod(_as_if_on_gpu(method.__func__)))
        elif method is not None:
            setattr(base_class, name, _as_if_on_gpu(method))


def _replace_in_transformers(name: str, original: Any, replacement: Any) -> None:
    """Replace a function in every module that has already imported it."""
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("transformers") and vars(module).get(name) is original:
            setattr(module, name, replacement)


def _as_if_on_gpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function, changed so that torch reports a GPU for as long as it runs."""
    from transformers.utils import import_utils

    has_gpu = import_utils.is_torch_cuda_available

    def passing_through(*arguments: Any, **options: Any) -> Any:
        """Call the function. `failures.py` knows this name, and never blames this frame."""
        gpu_available = mock.patch("torch.cuda.is_available", return_value=True)
        with gpu_available, mock.patch("torch.version.cuda", "12.0"):
            _forget_cached_answers(has_gpu)
            try:
                return function(*arguments, **options)
            finally:
                _forget_cached_answers(has_gpu)

    return passing_through


def _forget_cached_answers(function: Any) -> None:
    if hasattr(function, "cache_clear"):  # only some releases cache these
        function.cache_clear()
