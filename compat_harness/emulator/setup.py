"""Puts the emulator in place, in a process of compat's own."""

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

_TRITON_ROTARY = "flash_attn.ops.triton.rotary"


def _custom_ops_on_any_device() -> ContextManager[Any]:
    """From 2.7 the calls are torch custom ops, which the release registers for CUDA alone."""
    register: Any = getattr(torch.library, "custom_op", None)

    def anywhere(*arguments: Any, device_types: Any = None, **options: Any) -> Any:
        return register(*arguments, **options)

    return mock.patch.object(torch.library, "custom_op", anywhere, create=True)


def install() -> ModuleType:
    """Import flash_attn over the emulator, and test it. Any failure here is ours, so `not-run`."""
    try:
        sys.modules[extension.NAME] = extension.build(Version(metadata.version("flash-attn")))
        # transformers 4.51 to 4.53 import this for a few vision models. It needs triton and a GPU.
        sys.modules[_TRITON_ROTARY] = rotary = ModuleType(_TRITON_ROTARY)
        rotary.__dict__["apply_rotary"] = partial(extension.not_emulated, "the rotary kernel")
        with _custom_ops_on_any_device():
            flash_attn = importlib.import_module("flash_attn")
        selftest.run(flash_attn)
    except Stop:
        raise
    except Exception as error:
        raise Stop(Status.NOT_RUN, f"the emulator failed to start: {error!r}") from error
    return flash_attn
