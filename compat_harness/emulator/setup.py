"""Puts the emulator in place of flash-attn's compiled module, for the rest of this process."""

from __future__ import annotations

import importlib
import sys
from functools import partial
from importlib import metadata
from types import ModuleType
from typing import Any, ContextManager
from unittest import mock

import torch
from packaging.version import Version

from compat_harness.cells import Status, Stop
from compat_harness.emulator import extension, selftest

# transformers 4.51 to 4.53 import this for a few vision models. It needs triton and a GPU.
_TRITON_ROTARY = "flash_attn.ops.triton.rotary"


def install() -> ModuleType:
    """Import `flash_attn` over the emulator, test the pair, and return the package.

    Any failure here is the emulator's, so the checks end as `not-run`, and not as failed.
    """
    try:
        sys.modules[extension.NAME] = extension.build(Version(metadata.version("flash-attn")))
        sys.modules[_TRITON_ROTARY] = _rotary_stand_in()
        with _custom_ops_on_any_device():
            flash_attn = importlib.import_module("flash_attn")
        selftest.run(flash_attn)
    except Stop:
        raise
    except Exception as error:
        raise Stop(Status.NOT_RUN, f"the emulator failed to start: {error!r}") from error
    return flash_attn


def _rotary_stand_in() -> ModuleType:
    """Return a module that imports, and stops any check that really calls it."""
    module = ModuleType(_TRITON_ROTARY)
    vars(module)["apply_rotary"] = partial(extension.not_emulated, "the rotary kernel")
    return module


def _custom_ops_on_any_device() -> ContextManager[Any]:
    """Return a context in which torch registers custom ops for every device.

    From 2.7 flash-attn wraps its calls in such ops, and registers them for CUDA alone.
    """
    register: Any = getattr(torch.library, "custom_op", None)

    def register_anywhere(*arguments: Any, device_types: Any = None, **options: Any) -> Any:
        return register(*arguments, **options)

    return mock.patch.object(torch.library, "custom_op", register_anywhere, create=True)
