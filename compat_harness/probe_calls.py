"""How each attention path is called. Tensors are (batch, position, head, head dim), and causal."""

from __future__ import annotations

import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

_LENGTH, _HEADS, _WINDOW, _SOFTCAP = 128, 4, 8, 2.0
_SDPA_BACKENDS = {
    "sdpa_flash": "FLASH_ATTENTION",
    "sdpa_efficient": "EFFICIENT_ATTENTION",
    "sdpa_cudnn": "CUDNN_ATTENTION",
    "sdpa_math": "MATH",
}


@dataclass(frozen=True)
class Problem:
    q: Tensor
    k: Tensor
    v: Tensor
    features: frozenset[str]

    @property
    def slopes(self) -> Tensor:
        return 2.0 ** -torch.arange(1, _HEADS + 1, device=self.q.device, dtype=torch.float32)

    @property
    def needs_mask(self) -> bool:
        return not self.features.isdisjoint({"sliding_window", "alibi", "attn_mask"})

    def bias(self) -> Tensor:
        """Causality, the window, ALiBi and an arbitrary mask, as one term of the scores."""
        positions = torch.arange(_LENGTH, device=self.q.device)
        distance = positions[:, None] - positions
        hidden = distance < 0
        if "sliding_window" in self.features:
            hidden |= distance >= _WINDOW
        if "attn_mask" in self.features:
            hidden |= distance % 2 == 1
        bias = -self.slopes[:, None, None] * distance * ("alibi" in self.features)
        return bias.masked_fill(hidden, -math.inf)[None].to(self.q.dtype)

    def heads_first(self, *, repeat: bool) -> list[Tensor]:
        tensors = [each.transpose(1, 2) for each in (self.q, self.k, self.v)]
        return [t.repeat_interleave(_HEADS // t.shape[1], 1) if repeat else t for t in tensors]

    def options(self, **by_feature: dict[str, Any]) -> dict[str, Any]:
        return {k: v for name in self.features for k, v in by_feature.get(name, {}).items()}


def plain(problem: Problem) -> Tensor:
    q, k, v = problem.heads_first(repeat=True)
    scores = q @ k.transpose(2, 3) / math.sqrt(q.shape[-1])
    if "softcap" in problem.features:
        scores = _SOFTCAP * torch.tanh(scores / _SOFTCAP)
    return ((scores + problem.bias()).float().softmax(-1).to(v.dtype) @ v).transpose(1, 2)


def _sdpa(path: str, problem: Problem) -> Tensor:
    backend = _SDPA_BACKENDS.get(path)
    options = {"attn_mask": problem.bias()} if problem.needs_mask else {"is_causal": True}
    if backend:
        options.update(problem.options(gqa={"enable_gqa": True}))
    with _only(backend) if backend else nullcontext():
        tensors = problem.heads_first(repeat=not backend)
        return torch.nn.functional.scaled_dot_product_attention(*tensors, **options).transpose(1, 2)


def _only(backend: str) -> Any:
    try:
        from torch.nn.attention import SDPBackend, sdpa_kernel
    except ImportError:  # before torch 2.3
        names = ("FLASH_ATTENTION", "MATH", "EFFICIENT_ATTENTION")
        return torch.backends.cuda.sdp_kernel(*(name == backend for name in names))
    return sdpa_kernel(getattr(SDPBackend, backend))


def _flex(problem: Problem) -> Tensor:
    from torch.nn.attention.flex_attention import flex_attention

    bias, capped = problem.bias()[0], "softcap" in problem.features

    def modified(score: Tensor, batch: Tensor, head: Tensor, row: Tensor, column: Tensor) -> Tensor:
        return (_SOFTCAP * torch.tanh(score / _SOFTCAP) if capped else score) + bias[
            head, row, column
        ]

    tensors = [each.contiguous() for each in problem.heads_first(repeat=False)]
    grouped = "gqa" in problem.features
    return torch.compile(flex_attention)(*tensors, modified, enable_gqa=grouped).transpose(1, 2)


def _attend(module: Any, path: str, problem: Problem) -> Tensor:
    """A feature for which a path has no argument is left out, and so shows as wrong numbers."""
    q, k, v = problem.q, problem.k, problem.v
    if path == "eager":
        return plain(problem)
    if path.startswith("sdpa"):
        return _sdpa(path, problem)
    if path == "flex_attention":
        return _flex(problem)
    if path == "flash_attention_1":
        ends = torch.tensor([0, _LENGTH], dtype=torch.int32, device=q.device)
        sizes = (ends, ends, _LENGTH, _LENGTH, 0.0)
        return module.flash_attn_unpadded_func(q[0], k[0], v[0], *sizes, causal=True)[None]
    if path.startswith("flash_attention"):
        options = problem.options(
            sliding_window={"window_size": (_WINDOW - 1, 0)},
            softcap={"softcap": _SOFTCAP},
            alibi={"alibi_slopes": problem.slopes},
        )
        output = module.flash_attn_func(q, k, v, causal=True, **options)
        return output[0] if isinstance(output, tuple) else output
    if path == "xformers":
        q, k, v = (each.transpose(1, 2) for each in problem.heads_first(repeat=True))
        bias = problem.bias() if problem.needs_mask else module.LowerTriangularMask()
        return module.memory_efficient_attention(q, k, v, attn_bias=bias)
    if path == "flashinfer":
        options = problem.options(
            sliding_window={"window_left": _WINDOW - 1}, softcap={"logits_soft_cap": _SOFTCAP}
        )
        return module.single_prefill_with_kv_cache(q[0], k[0], v[0], causal=True, **options)[None]
    return module.sageattn(*problem.heads_first(repeat=False), is_causal=True).transpose(1, 2)


def error_of(module: Any, job: dict[str, Any]) -> float:
    """The largest error in the output and, in training, the gradients, as a share of each."""
    features, dtype = frozenset(job["features"]), getattr(torch, job["dtype"])
    generator = torch.Generator().manual_seed(0)
    kv_heads = _HEADS // 2 if "gqa" in features else _HEADS
    q, k, v, weights = (
        (torch.randn(1, _LENGTH, heads, job["head_dim"], generator=generator) * 1.5).to(dtype)
        for heads in (_HEADS, kv_heads, kv_heads, _HEADS)
    )

    def results(path: str, *where: Any) -> list[Tensor]:
        inputs = [each.to(*where).clone().requires_grad_(job["train"]) for each in (q, k, v)]
        output = _attend(module, path, Problem(inputs[0], inputs[1], inputs[2], features))
        gradients = torch.autograd.grad(output, inputs, weights.to(output)) if job["train"] else ()
        return [each.detach().float().cpu() for each in (output, *gradients)]

    pairs = zip(results(job["path"], job["device"]), results("eager", "cpu", torch.float64))
    shares = [float((ours - exact).abs().max() / exact.abs().max()) for ours, exact in pairs]
    return max(share if math.isfinite(share) else math.inf for share in shares)
