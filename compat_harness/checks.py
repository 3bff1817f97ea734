"""The checks. Each takes a bench and a case, and gives an outcome."""

from __future__ import annotations

import importlib.util
import tempfile
from dataclasses import replace
from typing import Any, Callable, Iterator

import torch
import transformers

from compat_harness import adapters, encoders, passes, watching
from compat_harness.bench import Bench
from compat_harness.cells import NEEDS_ACCELERATE, Case, Outcome, Status
from compat_harness.failures import outcome_of
from compat_harness.families import CAUSAL
from compat_harness.passes import LENGTH
from compat_harness.tolerance import is_finite, verdict

# Tiny checkpoints have a window of 8: one prompt grows past it, and one starts past it.
_PROMPTS = (5, 14)
_PADDING = 7
_TRAINING = ("backward", "trainer")
_PACKED = (11, 4, 9)


def forward(bench: Bench, case: Case) -> Outcome:
    if not is_finite(passes.usual_logits(bench.load(case), bench.device)):
        return Outcome(Status.MISMATCH, "logits are not finite")
    return Outcome(Status.PASS, f"loaded whole, {case.attention} in use, logits finite")


def golden(bench: Bench, case: Case) -> Outcome:
    actual = passes.usual_logits(bench.load(case), bench.device)
    subject = "logits against the goldens"
    return verdict([bench.compare_logits(subject, actual, bench.golden_logits, case.dtype)])


def parity(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    tokens = passes.probe_tokens(model, bench.device)
    # A mask of ones is usually optimised away. Padding on the right is not, and in a causal
    # model it leaves the logits before it as they were.
    kept = LENGTH - _PADDING
    mask = torch.ones_like(tokens)
    mask[1, kept:] = 0
    padded = passes.logits(model, tokens, attention_mask=mask, use_cache=False)
    results = {
        "no mask": passes.logits(model, tokens),
        "a full mask": passes.usual_logits(model, bench.device),
        "a padding mask": padded[:, :kept] if bench.family.kind == CAUSAL else padded[:1],
    }
    source, expected = bench.reference_logits(case.dtype)
    return verdict(
        bench.compare_logits(
            f"logits with {how} against {source}",
            actual,
            expected[: len(actual), : actual.shape[1]],
            case.dtype,
        )
        for how, actual in results.items()
    )


def generate(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    tokens = passes.probe_tokens(model, bench.device)
    mask = torch.ones_like(tokens)
    full = passes.logits(model, tokens, attention_mask=mask, use_cache=False)
    outcome = verdict(
        bench.compare_logits(
            f"cached scores after a {prompt}-token prompt against a full pass",
            passes.generated_scores(model, tokens, mask, prompt),
            full[:, prompt - 1 : -1],
            case.dtype,
        )
        for prompt in _PROMPTS
    )
    window = getattr(model.config, "sliding_window", None)
    if not bench.family.is_frozen and isinstance(window, int) and window >= LENGTH:
        return replace(outcome, detail=f"{outcome.detail}; window of {window} not reached")
    return outcome


def padding(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    prompt = _PROMPTS[1]
    tokens = passes.probe_tokens(model, bench.device)[:, : prompt + 4].clone()
    mask = torch.ones_like(tokens)
    tokens[1, :_PADDING] = mask[1, :_PADDING] = 0
    batch_logits = passes.left_padded_logits(model, tokens, mask)
    batch_scores = passes.generated_scores(model, tokens, mask, prompt)
    comparisons = []
    for row, start in enumerate((0, _PADDING)):
        alone, ones = tokens[row : row + 1, start:], mask[row : row + 1, start:]
        logits = passes.logits(model, alone, attention_mask=ones, use_cache=False)
        scores = passes.generated_scores(model, alone, ones, prompt - start)
        for what, actual, expected in (
            ("logits", batch_logits[row, start:], logits[0]),
            ("generated scores", batch_scores[row], scores[0]),
        ):
            subject = f"{what} in a left-padded batch against the row alone"
            comparisons.append(bench.compare_logits(subject, actual, expected, case.dtype))
    return verdict(comparisons)


def packing(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    if not passes.takes_positions(model):
        return Outcome(Status.UNSUPPORTED, "this model takes no position_ids")
    row = passes.probe_tokens(model, bench.device)[:1]
    positions = torch.cat([torch.arange(length) for length in _PACKED])[None].to(bench.device)
    alone = [passes.logits(model, part, use_cache=False) for part in row.split(_PACKED, 1)]
    with watching.calls_to(*watching.PACKING) as calls:
        packed = passes.logits(model, row, position_ids=positions, use_cache=False)
    subject = "logits of packed sequences against each alone"
    comparison = bench.compare_logits(subject, packed, torch.cat(alone, 1), case.dtype)
    if not comparison.holds and not calls:
        return Outcome(Status.UNSUPPORTED, "packed sequences are not told apart on this path")
    return verdict([comparison])


def backward(bench: Bench, case: Case) -> Outcome:
    actual = passes.gradients(bench.load(case), bench.device)
    if not is_finite(actual):
        return Outcome(Status.MISMATCH, "gradients are not finite")
    source, expected = bench.reference_gradients(case)
    if bench.wrap and actual.keys().isdisjoint(expected):  # such as adapters, or shards
        if source != "eager" or case.attention == "eager":
            return Outcome(Status.PASS, "gradients are finite; the wrapper's have no reference")
        source = "the wrapped eager"
        expected = passes.gradients(bench.load(replace(case, attention="eager")), bench.device)
    return verdict([bench.compare_gradients(source, actual, expected, case.dtype)])


def offload(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    expected = passes.usual_logits(model, bench.device)
    if bench.wrap:
        model = bench.wrapped_by(None).load(case)
    device_map = _last_layer_on_disk(model, "cpu" if bench.device == "cpu" else 0)
    del model
    with tempfile.TemporaryDirectory() as folder:
        model = bench.load(case, device_map=device_map, offload_folder=folder)
        if not any(weight.is_meta for weight in model.parameters()):
            return Outcome(Status.MISMATCH, "device_map was ignored: no weight is on disk")
        # Such a weight has no values, and torch computes with whatever the memory held.
        if bench.wrap and (empty := next(_never_loaded(model), None)):
            return Outcome(Status.MISMATCH, f"{empty} is left on the meta device, with no values")
        actual = passes.usual_logits(model, bench.device)
    subject = "logits with a layer on disk against all in memory"
    return verdict([bench.compare_logits(subject, actual, expected, case.dtype)])


def _never_loaded(model: Any) -> Iterator[str]:
    for name, module in model.named_modules():
        is_meta = any(weight.is_meta for weight in module.parameters(recurse=False))
        if is_meta and not hasattr(module, "_hf_hook"):
            yield name


def _last_layer_on_disk(model: Any, device: str | int) -> dict[str, str | int]:
    stack, layers = next(
        item for item in model.named_modules() if isinstance(item[1], torch.nn.ModuleList)
    )
    device_map: dict[str, str | int] = {}
    parent, prefix = model, ""
    for step in [*stack.split("."), str(len(layers) - 1)]:
        members = [*parent.named_children(), *parent.named_parameters(recurse=False)]
        members += parent.named_buffers(recurse=False)
        device_map.update({prefix + name: device for name, _ in members if name != step})
        parent, prefix = parent.get_submodule(step), f"{prefix}{step}."
    return {**device_map, prefix[:-1]: "disk"}


def trainer(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    before = [weight.detach().cpu().clone() for weight in model.parameters()]
    rows = passes.probe_tokens(model, "cpu")
    data = [{"input_ids": r, "attention_mask": torch.ones_like(r), "labels": r} for r in rows]
    # Adam's epsilon rounds to zero in 16-bit weights, and a small step rounds away.
    step = {} if case.dtype == "float32" else {"optim": "sgd", "learning_rate": 1.0}
    with tempfile.TemporaryDirectory() as folder:
        arguments = adapters.training_arguments(
            bench.device,
            output_dir=folder,
            max_steps=1,
            per_device_train_batch_size=len(data),
            report_to=[],
            save_strategy="no",
            disable_tqdm=True,
            remove_unused_columns=False,
            **step,
        )
        run = transformers.Trainer(model=model, args=arguments, train_dataset=data).train()
    after = [weight.detach().cpu() for weight in model.parameters()]
    if not all(map(is_finite, [torch.tensor(run.training_loss), *after])):
        return Outcome(Status.MISMATCH, "the loss or the weights are not finite after one step")
    moved = sum(not torch.equal(old, new) for old, new in zip(before, after))
    return Outcome(
        Status.PASS if moved else Status.MISMATCH,
        f"one step moved {moved} of {len(after)} tensors, loss {run.training_loss:.3g}",
    )


_BY_NAME: dict[str, Callable[[Bench, Case], Outcome]] = {
    check.__name__: check
    for check in (forward, golden, parity, generate, padding, packing, backward, offload, trainer)
}
_WITH_ENCODER = {**_BY_NAME, "generate": encoders.generate, "padding": encoders.padding}


def run(bench: Bench, case: Case) -> Outcome:
    """Run one check. Whatever it raises becomes its outcome."""
    if case.check in NEEDS_ACCELERATE and not importlib.util.find_spec("accelerate"):
        return Outcome(Status.NOT_RUN, "this check needs accelerate, which is not installed")
    if (case.attention, bench.device) == ("flex_attention", "cpu") and case.check in _TRAINING:
        return Outcome(Status.UNSUPPORTED, "flex_attention has no backward pass on a CPU")
    try:
        return (_BY_NAME if bench.family.kind == CAUSAL else _WITH_ENCODER)[case.check](bench, case)
    except Exception as error:
        outcome = outcome_of(error)
        if isinstance(error, ImportError) and not bench.family.is_frozen:
            detail = f"this model needs a package that is not installed: {outcome.detail}"
            return replace(outcome, status=Status.NOT_RUN, detail=detail)
        return outcome
