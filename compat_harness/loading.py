"""Loads a family, and refuses a model that is not the one asked for."""

from __future__ import annotations

import importlib
from typing import Any

import torch
import transformers

from compat_harness import adapters, passes, stack, watching
from compat_harness.cells import FLASH_2, FLASH_PACKAGES, USUAL_PATHS, Status, Stop
from compat_harness.emulator import extension
from compat_harness.failures import first_sentence
from compat_harness.families import CAUSAL, Family


def load(family: Family, attention: str, dtype: str, device: str, **options: Any) -> Any:
    """The model, whole, in that dtype and on that attention path."""
    adapters.require_model_type(family.config["model_type"])
    if family.kind == CAUSAL:
        _require_causal_decoder(family)
    arguments = adapters.load_arguments(attention, dtype)
    _require_kernel(attention, device)
    adapters.require_own_flash(auto_class(family), family.config["model_type"], attention)
    default_dtype = torch.get_default_dtype()
    try:
        model, report = auto_class(family).from_pretrained(
            str(family.folder),
            output_loading_info=True,
            trust_remote_code=False,
            use_safetensors=True,
            **arguments,
            **options,
        )
        _require_whole(model, report, family)
        if "device_map" not in options:
            model.to(device)
        model.eval()
        _require_dtype(model, dtype)
        _require_attention(model, attention, device)
    except Exception as error:
        if adapters.declines_path(error):
            raise Stop(Status.UNSUPPORTED, first_sentence(str(error))) from error
        raise
    finally:
        # Many releases leave this changed when they refuse a model, which would taint later cells.
        torch.set_default_dtype(default_dtype)
    return model


def auto_class(family: Family) -> Any:
    return getattr(transformers, f"AutoModelFor{family.kind}")


def _require_kernel(attention: str, device: str) -> None:
    package = FLASH_PACKAGES.get(attention)
    if package is None or (attention == FLASH_2 and extension.is_in_place()):
        return
    if device == "cpu":
        raise Stop(Status.UNSUPPORTED, f"{attention} needs a GPU")
    if not stack.installed_version(package):
        raise Stop(Status.UNSUPPORTED, f"{package} is not installed")
    major = torch.cuda.get_device_capability(device)[0]
    if major < 8 or (attention == "flash_attention_3" and major > 9):
        raise Stop(Status.UNSUPPORTED, f"{package} has no kernels for this GPU")
    if attention == FLASH_2:
        importlib.import_module("flash_attn")  # so that calls to its kernels can be counted


def _require_causal_decoder(family: Family) -> None:
    """An encoder loads under a causal head too, and would then fail checks that do not apply."""
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    config = family.config
    causal = str(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config["model_type"], ""))
    saved_as = config.get("architectures") or [causal]
    if not causal or causal.lower() not in map(str.lower, saved_as):
        kind = saved_as[0] or config["model_type"]
        raise Stop(Status.NOT_RUN, f"the checks are for causal decoders, and this is {kind}")


def _require_whole(model: Any, report: dict[str, Any], family: Family) -> None:
    # A buffer is computed, not loaded; a tied parameter is listed under its first name only.
    parameters = dict(model.named_parameters())
    missing = sorted(name for name in report["missing_keys"] if name in parameters)
    if missing:
        raise Stop(Status.MISMATCH, f"{len(missing)} weights were not loaded: {missing[0]}")
    # Real checkpoints often carry leftovers, such as old mask buffers.
    unused = sorted(report["unexpected_keys"]) if family.is_frozen else []
    if unused:
        raise Stop(Status.MISMATCH, f"{len(unused)} saved weights were ignored: {unused[0]}")


def _require_dtype(model: Any, dtype: str) -> None:
    found = model.get_input_embeddings().weight.dtype
    if found != getattr(torch, dtype):
        raise Stop(Status.MISMATCH, f"asked for {dtype}, but the weights are {found}")


def _require_attention(model: Any, attention: str, device: str) -> None:
    """Watch a pass: the config alone would not show a silent fall back to another path."""
    selected = adapters.selected_attention(model)
    if selected != attention:
        raise Stop(Status.MISMATCH, f"asked for {attention}, but the model selected {selected}")
    if attention == FLASH_2:
        require_flash_kernel(model, device)
    elif attention in USUAL_PATHS and adapters.SELECTS_ATTENTION:
        with watching.SdpaCalls() as calls:
            _short_pass(model, device)
        if bool(calls.count) != (attention == "sdpa"):
            detail = f"asked for {attention}, but sdpa was called {calls.count} times"
            raise Stop(Status.MISMATCH, detail)
    elif attention in FLASH_PACKAGES:
        _short_pass(model, device)  # some refusals come only now


def require_flash_kernel(model: Any, device: str) -> None:
    with watching.calls_to(*watching.FLASH) as calls:
        _short_pass(model, device)
    if not calls:
        raise Stop(Status.MISMATCH, f"asked for {FLASH_2}, but its kernel was never called")


def _short_pass(model: Any, device: str) -> None:
    passes.logits(model, passes.probe_tokens(model, device)[:, :4], use_cache=False)
