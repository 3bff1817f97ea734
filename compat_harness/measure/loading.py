"""Loads a family's model, and makes sure that it is the one that was asked for.

A release may drop a weight, ignore the dtype or fall back to another attention path, all without
an error. Each `_require_*` function here raises `Stop` to end the cell if that happened, or if the
release honestly cannot run the case.
"""

from __future__ import annotations

import importlib
from typing import Any

import torch
import transformers

from compat_harness import stack
from compat_harness.cells import FLASH_2, FLASH_PACKAGES, USUAL_PATHS, Status, Stop
from compat_harness.emulator import extension
from compat_harness.failures import first_sentence
from compat_harness.families import Family
from compat_harness.measure import adapters, watching
from compat_harness.tasks import Task

# The first number of an NVIDIA GPU's compute capability.
_AMPERE = 8  # the oldest for which flash-attn has kernels
_HOPPER = 9  # the newest for which flash-attn 3 has any


def load(family: Family, attention: str, dtype: str, device: str, **options: Any) -> Any:
    """Return a fresh model in eval mode. `options` go to `from_pretrained`."""
    config = family.config
    adapters.require_model_type(config["model_type"])
    unfit = family.task.why_unfit(config)
    if unfit:
        raise Stop(Status.NOT_RUN, unfit)
    arguments = adapters.load_arguments(attention, dtype)
    _require_kernel(attention, device)
    adapters.require_own_flash(auto_class(family), config["model_type"], attention)

    default_dtype = torch.get_default_dtype()
    try:
        model = _from_pretrained(family, device, {**arguments, **options})
        _require_dtype(model, dtype)
        _require_attention(family.task, model, attention, device)
    except Exception as error:
        if adapters.declines_path(error):
            raise Stop(Status.UNSUPPORTED, first_sentence(str(error))) from error
        raise
    finally:
        # Many releases leave this changed when they refuse a model, which would taint later cells.
        torch.set_default_dtype(default_dtype)
    return model


def auto_class(family: Family) -> Any:
    """Return the transformers class that loads this family."""
    return getattr(transformers, family.task.auto_class)


def _from_pretrained(family: Family, device: str, arguments: dict[str, Any]) -> Any:
    """Load the model as a user would, but never from remote code or a pickle."""
    model, report = auto_class(family).from_pretrained(
        str(family.folder),
        output_loading_info=True,
        trust_remote_code=False,
        use_safetensors=True,
        **arguments,
    )
    _require_all_weights(model, report, family)
    if "device_map" not in arguments:
        model.to(device)
    model.eval()
    return model


def _require_kernel(attention: str, device: str) -> None:
    """Stop if this is a flash path, and its package cannot run here."""
    package = FLASH_PACKAGES.get(attention)
    is_emulated = attention == FLASH_2 and extension.is_in_place()
    if package is None or is_emulated:
        return
    if device == "cpu":
        raise Stop(Status.UNSUPPORTED, f"{attention} needs a GPU")
    if not stack.installed_version(package):
        raise Stop(Status.UNSUPPORTED, f"{package} is not installed")
    generation = torch.cuda.get_device_capability(device)[0]
    if generation < _AMPERE or (attention == "flash_attention_3" and generation > _HOPPER):
        raise Stop(Status.UNSUPPORTED, f"{package} has no kernels for this GPU")
    if attention == FLASH_2:
        importlib.import_module("flash_attn")  # so that calls to its kernels can be counted


def _require_all_weights(model: Any, report: dict[str, Any], family: Family) -> None:
    """Stop if the report of `from_pretrained` shows a weight missing, or one left over."""
    # A buffer is computed, not loaded; a tied parameter is listed under its first name only.
    parameters = dict(model.named_parameters())
    missing = sorted(name for name in report["missing_keys"] if name in parameters)
    if missing:
        raise Stop(Status.MISMATCH, f"{len(missing)} weights were not loaded: {missing[0]}")
    # Real checkpoints often carry leftovers, such as old mask buffers. Ours have none.
    unused = sorted(report["unexpected_keys"]) if family.is_frozen else []
    if unused:
        raise Stop(Status.MISMATCH, f"{len(unused)} saved weights were ignored: {unused[0]}")


def _require_dtype(model: Any, dtype: str) -> None:
    found = model.get_input_embeddings().weight.dtype
    if found != getattr(torch, dtype):
        raise Stop(Status.MISMATCH, f"asked for {dtype}, but the weights are {found}")


def _require_attention(task: Task, model: Any, attention: str, device: str) -> None:
    """Stop unless the config names the path, and a forward pass really takes it."""
    selected = adapters.selected_attention(model)
    if selected != attention:
        raise Stop(Status.MISMATCH, f"asked for {attention}, but the model selected {selected}")
    if attention == FLASH_2:
        require_flash_kernel(task, model, device)
    elif attention in FLASH_PACKAGES:
        _run_short_pass(task, model, device)  # some refusals come only now
    elif attention in USUAL_PATHS and adapters.SELECTS_ATTENTION:
        with watching.SdpaCalls() as calls:
            _run_short_pass(task, model, device)
        if bool(calls.count) != (attention == "sdpa"):
            detail = f"asked for {attention}, but sdpa was called {calls.count} times"
            raise Stop(Status.MISMATCH, detail)


def require_flash_kernel(task: Task, model: Any, device: str) -> None:
    """Stop unless a forward pass reaches flash-attn 2's kernel."""
    with watching.calls_to(*watching.FLASH_KERNELS) as calls:
        _run_short_pass(task, model, device)
    if not calls:
        raise Stop(Status.MISMATCH, f"asked for {FLASH_2}, but its kernel was never called")


def _run_short_pass(task: Task, model: Any, device: str) -> None:
    task.outputs(model, task.smallest_inputs(model, device), cache=False)
