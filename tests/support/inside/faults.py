"""Plants one fault at a time in real transformers, and prints what every check says of it."""

import errno
import json
from contextlib import contextmanager, nullcontext
from unittest import mock

import accelerate.optimizer
import accelerate.utils.offload
import torch
import transformers
import transformers.masking_utils
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS
from transformers.models.llama import modeling_llama as llama

from compat_harness.cells import Case
from compat_harness.checks import DEFAULT_CHECKS
from compat_harness.measure.bench import Bench
from compat_harness.models.families import shipped_families
from compat_harness.runner import run_check

real_sdpa = ALL_ATTENTION_FUNCTIONS["sdpa"]


def wrapped(owner, name, wrapper):
    original = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *a, **k: wrapper(original, *a, **k))


@contextmanager
def sdpa(function):
    ALL_ATTENTION_FUNCTIONS["sdpa"] = function
    try:
        yield
    finally:
        del ALL_ATTENTION_FUNCTIONS["sdpa"]


def wrong_scale(function):
    return lambda *a, scaling, **k: function(*a, scaling=scaling * 2, **k)


def mask_ignored(module, query, key, value, mask, **options):
    return real_sdpa(module, query, key, value, None, **options)


def wrong_only_with_a_mask(module, query, key, value, mask, **options):
    return real_sdpa(module, query if mask is None else query * 2, key, value, mask, **options)


def key_gradient_lost(module, query, key, *rest, **options):
    return real_sdpa(module, query, key.detach(), *rest, **options)


def not_a_number(*arguments, **options):
    return real_sdpa(*arguments, **options)[0] * torch.nan, None


def falls_back(module, query, key, value, mask, **options):
    return llama.eager_attention_forward(module, query, key, value, mask, **options)


def cache_damaged(update, cache, keys, values, *rest):
    return update(cache, keys * 0.9 if keys.shape[2] == 1 else keys, values, *rest)


def extra_weight(init, norm, *arguments, **options):
    init(norm, *arguments, **options)
    norm.bias = torch.nn.Parameter(torch.zeros(1))


def takes_nothing(self):
    pass


def packing_misread(find, position_ids):
    return find(position_ids).clamp(max=1)


def leaks_default_dtype(load, *arguments, **options):
    assert torch.get_default_dtype() == torch.float32, "left over from an earlier load"
    loaded = load(*arguments, **options)
    torch.set_default_dtype(torch.float16)
    return loaded


def raising(error):
    def function(*arguments, **options):
        raise error

    return function


FAULTS = {
    "none": nullcontext,
    "sdpa gives NaN": lambda: sdpa(not_a_number),
    "sdpa falls back to eager": lambda: sdpa(falls_back),
    "a weight is not loaded": lambda: wrapped(llama.LlamaRMSNorm, "__init__", extra_weight),
    "both paths are wrong alike": lambda: wrapped(llama, "rotate_half", lambda f, x: -f(x)),
    "sdpa has the wrong scale": lambda: sdpa(wrong_scale(real_sdpa)),
    "eager has the wrong scale": lambda: mock.patch.object(
        llama, "eager_attention_forward", wrong_scale(llama.eager_attention_forward)
    ),
    "eager raises": lambda: mock.patch.object(
        llama, "eager_attention_forward", raising(KeyError("planted"))
    ),
    "sdpa is wrong with a mask": lambda: sdpa(wrong_only_with_a_mask),
    "the cache is damaged": lambda: wrapped(transformers.DynamicCache, "update", cache_damaged),
    "sdpa ignores the mask": lambda: sdpa(mask_ignored),
    "sdpa loses a gradient": lambda: sdpa(key_gradient_lost),
    "offloaded weights are damaged": lambda: wrapped(
        accelerate.utils.offload.OffloadedWeightsLoader, "__getitem__", lambda f, *a: f(*a) * 0.9
    ),
    "the optimizer does nothing": lambda: mock.patch.object(
        accelerate.optimizer.AcceleratedOptimizer, "step"
    ),
    "packed sequences leak": lambda: wrapped(
        transformers.masking_utils, "find_packed_sequence_indices", packing_misread
    ),
    "loading leaks its dtype": lambda: wrapped(
        transformers.AutoModelForCausalLM, "from_pretrained", leaks_default_dtype
    ),
    "the disk is full": lambda: mock.patch.object(
        transformers.Trainer, "train", raising(OSError(errno.ENOSPC, "No space left on device"))
    ),
    "the harness calls what is gone": lambda: mock.patch.object(
        transformers.Trainer, "__init__", takes_nothing
    ),
}
IN_16_BITS = ["none", "sdpa has the wrong scale"]


def not_passing(fault, dtype):
    with FAULTS[fault]():
        bench = Bench(shipped_families()["llama"], "cpu")
        outcomes = {
            f"{path} {check}": run_check(bench, Case("llama", path, dtype, check))
            for path in ("eager", "sdpa")
            for check in DEFAULT_CHECKS
        }
    return {name: outcome.status for name, outcome in outcomes.items() if outcome.status != "pass"}


report = {fault: not_passing(fault, "float32") for fault in FAULTS}
for dtype in ("float16", "bfloat16"):
    report.update({f"{fault} in {dtype}": not_passing(fault, dtype) for fault in IN_16_BITS})
print(json.dumps(report))
