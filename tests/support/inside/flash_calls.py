"""Makes fixed calls to flash-attn, and prints their outputs, gradients and refusals.

With FLASH_DEVICE=cuda they reach the real kernels, and with FLASH_DEVICE=cpu the emulator.
"""

import importlib
import inspect
import json
import os

import torch

from compat_harness.emulator import setup

DEVICE = os.environ["FLASH_DEVICE"]
flash_attn = setup.install() if DEVICE == "cpu" else importlib.import_module("flash_attn")
OPTIONS = {
    "plain": {},
    "causal": {"causal": True, "softmax_scale": 0.5},
    "causal window": {"causal": True, "window_size": (2, 2)},
    "window": {"window_size": (2, 1)},
    "softcap": {"causal": True, "softcap": 0.5},
    "alibi": {"alibi_slopes": torch.tensor([1.0, 0.5, 0.25, 0.125], device=DEVICE)},
}


def draw(seed, *shape, dtype=torch.float16):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    return values.to(DEVICE, dtype).requires_grad_()


def starts(*positions, dtype=torch.int32):
    return torch.tensor(positions, dtype=dtype, device=DEVICE)


def batched(query, key, value, **options):
    return flash_attn.flash_attn_func(query[None], key[None], value[None], **options)[0]


def varlen(query, key, value, query_starts=None, **options):
    if query_starts is None:
        query_starts = starts(0, 7, 10, 11)
    layout = (query_starts, starts(0, 7, 16, 21), 7, 9)
    return flash_attn.flash_attn_varlen_func(query, key, value, *layout, **options)


def inputs(head_dim=16, dtype=torch.float16):
    """Return fewer queries than keys, with two query heads for each key head."""
    shapes = [(11, 4), (21, 2), (21, 2)]
    return [draw(seed, *shape, head_dim, dtype=dtype) for seed, shape in enumerate(shapes)]


def output_and_gradients(function, options):
    tensors = inputs()
    output = function(*tensors, **options)
    gradients = torch.autograd.grad((output * draw(3, *output.shape)).sum(), tensors)
    return torch.cat([tensor.detach().flatten() for tensor in (output, *gradients)]).tolist()


def is_refused(function, *arguments):
    try:
        function(*arguments)
    except RuntimeError:
        return True
    return False


accepted = inspect.signature(flash_attn.flash_attn_func).parameters
values = {
    f"{function.__name__} {name}": output_and_gradients(function, options)
    for function in (batched, varlen)
    for name, options in OPTIONS.items()
    if options.keys() <= accepted.keys()
}
refused = {
    "float32": is_refused(batched, *inputs(dtype=torch.float32)),
    "head dim 264": is_refused(batched, *inputs(head_dim=264)),
    "int64 starts": is_refused(varlen, *inputs(), starts(0, 7, 10, 11, dtype=torch.int64)),
    "strided starts": is_refused(varlen, *inputs(), starts(0, 0, 7, 0, 10, 0, 11)[::2]),
}
print(json.dumps({"values": values, "refused": refused}))
