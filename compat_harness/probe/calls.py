"""Solves the probe's problem with each attention path, through that path's own interface.

Every function returns (batch, position, head, head dim). A feature for which a path has no
argument is left out, as a careless caller would, and so shows as wrong numbers.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from compat_harness.probe.problem import LENGTH, SOFTCAP, WINDOW, Problem, plain_attention

# The member of torch's `SDPBackend` for each path that forces one kernel.
_SDPA_BACKENDS = {
    "sdpa_flash": "FLASH_ATTENTION",
    "sdpa_efficient": "EFFICIENT_ATTENTION",
    "sdpa_cudnn": "CUDNN_ATTENTION",
    "sdpa_math": "MATH",
}


def attend(module: Any, path: str, problem: Problem) -> Tensor:
    """Solve the problem on one path. `module` is the imported package that provides it."""
    if path == "eager":
        return plain_attention(problem)
    if path.startswith("sdpa"):
        return _sdpa(problem, _SDPA_BACKENDS.get(path))
    if path == "flex_attention":
        return _flex(problem)
    call = {
        "flash_attention_1": _flash_1,
        "xformers": _xformers,
        "flashinfer": _flashinfer,
        "sageattention": _sageattention,
    }.get(path, _flash)
    return call(module, problem)


def _sdpa(problem: Problem, backend: str | None) -> Tensor:
    """Call torch's sdpa, on one of its kernels or, with no backend, on the one that it picks."""
    sdpa = torch.nn.functional.scaled_dot_product_attention
    options = {"attn_mask": problem.bias()} if problem.needs_mask else {"is_causal": True}
    if backend is None:
        return sdpa(*problem.heads_first(repeat=True), **options).transpose(1, 2)
    options.update(problem.options(gqa={"enable_gqa": True}))
    with _only_sdpa_backend(backend):
        return sdpa(*problem.heads_first(repeat=False), **options).transpose(1, 2)


def _only_sdpa_backend(backend: str) -> Any:
    """Return a context in which sdpa may use no other kernel."""
    try:
        from torch.nn.attention import SDPBackend, sdpa_kernel
    except ImportError:  # before torch 2.3
        switches = ("FLASH_ATTENTION", "MATH", "EFFICIENT_ATTENTION")
        return torch.backends.cuda.sdp_kernel(*(name == backend for name in switches))
    return sdpa_kernel(getattr(SDPBackend, backend))


def _flex(problem: Problem) -> Tensor:
    """Call flex attention, compiled, with every feature as a change to the scores."""
    from torch.nn.attention.flex_attention import flex_attention

    bias = problem.bias()[0]
    has_softcap = "softcap" in problem.features

    def modify(score: Tensor, batch: Tensor, head: Tensor, row: Tensor, column: Tensor) -> Tensor:
        if has_softcap:
            score = SOFTCAP * torch.tanh(score / SOFTCAP)
        return score + bias[head, row, column]

    tensors = [tensor.contiguous() for tensor in problem.heads_first(repeat=False)]
    is_grouped = "gqa" in problem.features
    return torch.compile(flex_attention)(*tensors, modify, enable_gqa=is_grouped).transpose(1, 2)


def _flash_1(module: Any, problem: Problem) -> Tensor:
    """Call flash-attn 1, which takes sequences end to end, with no batch dimension."""
    bounds = torch.tensor([0, LENGTH], dtype=torch.int32, device=problem.query.device)
    tensors = (problem.query[0], problem.key[0], problem.value[0])
    dropout = 0.0
    arguments = (*tensors, bounds, bounds, LENGTH, LENGTH, dropout)
    return module.flash_attn_unpadded_func(*arguments, causal=True)[None]


def _flash(module: Any, problem: Problem) -> Tensor:
    """Call flash-attn 2, 3 or 4."""
    options = problem.options(
        sliding_window={"window_size": (WINDOW - 1, 0)},
        softcap={"softcap": SOFTCAP},
        alibi={"alibi_slopes": problem.alibi_slopes},
    )
    tensors = (problem.query, problem.key, problem.value)
    output = module.flash_attn_func(*tensors, causal=True, **options)
    return output[0] if isinstance(output, tuple) else output  # some also return the log-sum-exp


def _xformers(module: Any, problem: Problem) -> Tensor:
    tensors = [tensor.transpose(1, 2) for tensor in problem.heads_first(repeat=True)]
    bias = problem.bias() if problem.needs_mask else module.LowerTriangularMask()
    return module.memory_efficient_attention(*tensors, attn_bias=bias)


def _flashinfer(module: Any, problem: Problem) -> Tensor:
    options = problem.options(
        sliding_window={"window_left": WINDOW - 1}, softcap={"logits_soft_cap": SOFTCAP}
    )
    tensors = (problem.query[0], problem.key[0], problem.value[0])
    return module.single_prefill_with_kv_cache(*tensors, causal=True, **options)[None]


def _sageattention(module: Any, problem: Problem) -> Tensor:
    return module.sageattn(*problem.heads_first(repeat=False), is_causal=True).transpose(1, 2)
