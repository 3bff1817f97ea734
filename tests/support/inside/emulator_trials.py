"""The emulator under the flash-attn that is on the path: refusals, shapes, faults."""

import json
from dataclasses import replace
from unittest import mock

import torch

from compat_harness.emulator import kernel, selftest, setup, signatures

flash_attn = setup.install()


def complaint(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Exception as error:
        return str(error)
    return None


def attend(shape, dtype=torch.float16):
    q = torch.ones(shape, dtype=dtype)
    return complaint(flash_attn.flash_attn_func, q, q, q)


def with_fault(name, change):
    original = getattr(kernel, name)
    with mock.patch.object(kernel, name, lambda *a: original(*a[:-1], change(a[-1]))):
        return complaint(selftest.run, flash_attn)


def widened(options):
    return replace(options, window=(options.window[0] + 1, options.window[1]))


rows, starts = torch.ones(6, 2, 12, dtype=torch.float16), torch.tensor([0, 4], dtype=torch.int32)
varlen = flash_attn.flash_attn_varlen_func
report = {
    "float32": attend((1, 2, 2, 8), torch.float32),
    "head dim": attend((1, 2, 2, 264)),
    "int64 starts": complaint(varlen, rows, rows, rows, starts.long(), starts.long(), 4, 4),
    "shape": list(varlen(rows, rows, rows, starts, starts, 4, 4).shape),
    "wide window": with_fault("forward", widened),
    "wrong backward": with_fault("backward", lambda options: replace(options, window=(-1, -1))),
    "undeclared": complaint(signatures.declared, signatures.Version("2.9")),
}
print(json.dumps(report))
