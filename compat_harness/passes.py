"""Forward, backward and generate passes over fixed tokens. Results are float32, on the CPU."""

from __future__ import annotations

import inspect
from typing import Any, Dict

import torch
import transformers
from torch import Tensor

from compat_harness import adapters
from compat_harness.cells import Status, Stop
from compat_harness.families import MASKED, SEQ2SEQ, kind_of

Gradients = Dict[str, Tensor]

LENGTH = 24
_FIRST_TOKEN = 3  # below this are the pad, start and end tokens


def probe_tokens(model: Any, device: str) -> Tensor:
    """Two rows of tokens. Arithmetic, not a random generator, so that goldens never move."""
    choices = min(adapters.vocabulary_size(model), 5000) - _FIRST_TOKEN
    steps = torch.arange(2 * LENGTH).reshape(2, LENGTH)
    return ((steps**3 * 31 + steps * 1009 + 17) % 7919 % choices + _FIRST_TOKEN).to(device)


def kind(model: Any) -> str:
    return kind_of(vars(model.config))


def _run(model: Any, tokens: Tensor, **inputs: Any) -> Tensor:
    if kind(model) == SEQ2SEQ:
        inputs.setdefault("decoder_input_ids", tokens.flip(1))
    elif kind(model) == MASKED:
        inputs.pop("use_cache", None)
    return model(input_ids=tokens, **inputs).logits


def logits(model: Any, tokens: Tensor, **inputs: Any) -> Tensor:
    with torch.no_grad():
        return _run(model, tokens, **inputs).float().cpu()


def usual_logits(model: Any, device: str) -> Tensor:
    """The call that a tokenizer's output leads to, and the one that goldens record."""
    tokens = probe_tokens(model, device)
    return logits(model, tokens, attention_mask=torch.ones_like(tokens))


def takes_positions(model: Any) -> bool:
    """A wrapper's own `forward` is often just `*args, **kwargs`, so look inside it."""
    models = (each for each in model.modules() if isinstance(each, transformers.PreTrainedModel))
    return any("position_ids" in inspect.signature(type(m).forward).parameters for m in models)


def left_padded_logits(model: Any, tokens: Tensor, mask: Tensor) -> Tensor:
    inputs: dict[str, Any] = {"attention_mask": mask, "use_cache": False}
    # ALiBi models take no positions: they count them from the mask.
    if takes_positions(model):
        inputs["position_ids"] = (mask.cumsum(-1) - 1).clamp(min=0)
    return logits(model, tokens, **inputs)


def gradients(model: Any, device: str) -> Gradients:
    """Each parameter's gradient of the next-token loss, folded to one number per row."""
    tokens = probe_tokens(model, device)
    output = _run(model, tokens, attention_mask=torch.ones_like(tokens), use_cache=False)
    predictions = output[:, :-1].float().flatten(0, 1)
    torch.nn.functional.cross_entropy(predictions, tokens[:, 1:].flatten()).backward()
    return {
        name: _fold(torch.zeros_like(weight) if weight.grad is None else weight.grad)
        for name, weight in model.named_parameters()
        if weight.requires_grad
    }


def _fold(gradient: Tensor) -> Tensor:
    rows = torch.atleast_1d(gradient).float().cpu()
    rows = rows.reshape(len(rows), -1)
    # Uneven weights, so that every entry counts and errors of opposite sign do not cancel.
    return rows @ torch.cos(torch.arange(rows.shape[1], dtype=torch.float64) * 2.4).float()


class _Dictation:
    """Records each step's scores and dictates the next token, so rounding cannot fork a run."""

    def __init__(self, tokens: Tensor) -> None:
        self.tokens = tokens
        self.scores: list[Tensor] = []

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        self.scores.append(scores.float().cpu().clone())
        chosen = self.tokens[:, input_ids.shape[1], None]
        return torch.zeros_like(scores).scatter(1, chosen, 1.0)


def generated_scores(model: Any, tokens: Tensor, mask: Tensor, prompt: int) -> Tensor:
    """The scores that `generate` computes, with its KV cache, for `tokens[:, prompt:]`."""
    return dictated(
        model, tokens, prompt, input_ids=tokens[:, :prompt], attention_mask=mask[:, :prompt]
    )


def dictated(model: Any, tokens: Tensor, prompt: int, **inputs: Any) -> Tensor:
    dictation = _Dictation(tokens)
    widths: list[int] = []
    for each in model.modules():  # a wrapper may hand `generate` on to the model inside it
        if getattr(each, "generation_config", None) is not None:
            each.generation_config = adapters.plain_generation_config(each)
    watches = [
        each.register_forward_hook(lambda module, inputs, output: widths.append(output.shape[-2]))
        for each in model.modules()
        if isinstance(each, torch.nn.Embedding)
    ]
    steps = tokens.shape[1] - prompt
    try:
        model.generate(
            **inputs,
            max_new_tokens=steps,
            logits_processor=transformers.LogitsProcessorList([dictation]),
        )
    finally:
        for watch in watches:
            watch.remove()
    if len(dictation.scores) != steps:
        raise Stop(Status.MISMATCH, f"generate took {len(dictation.scores)} of {steps} steps")
    if 1 not in widths:
        raise Stop(Status.UNSUPPORTED, "generate keeps no KV cache for this model")
    return torch.stack(dictation.scores, dim=1)
