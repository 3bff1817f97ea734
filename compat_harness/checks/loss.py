"""Checks that the loss which a model returns is the cross-entropy of its own logits.

A model that shifts its labels twice, or not at all, trains without an error, on the wrong tokens.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from compat_harness.cells import Case, Outcome, Status
from compat_harness.checks import Check, Use
from compat_harness.measure.comparison import Distance, verdict
from compat_harness.models.tasks import DECODERS, LANGUAGE_MODELS
from compat_harness.models.tasks.text import IGNORED_LABEL, LENGTH, PADDING

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench

_EPSILONS_IN_16_BITS = 4  # some releases leave the logits in 16 bits for the cross-entropy
_FLOAT32_TOLERANCE = 1e-5


def _run(bench: Bench, case: Case) -> Outcome:
    """Compare on a batch whose second row has fewer labels than its first."""
    import torch

    from compat_harness.checks.training import batches
    from compat_harness.measure import tolerance

    model = bench.load(case)
    batch = bench.task.training_batch(model)
    batch["labels"][1, -PADDING:] = IGNORED_LABEL
    if type(bench.task) in DECODERS:  # models differ in whether an image predicts the first word
        batch["labels"][:, -LENGTH] = IGNORED_LABEL
    with torch.no_grad():
        output = bench.task.raw_output(model, batches.on_device(batch, bench.device), cache=False)
    if getattr(output, "loss", None) is None:
        return Outcome(Status.UNSUPPORTED, "this model returns no loss for labels")

    # Counted from the end, since the logits of an image may come before those of the text.
    logits, labels = output.logits[:, -LENGTH:].float().cpu(), batch["labels"][:, -LENGTH:]
    if type(bench.task) in DECODERS:  # position n scores token n + 1
        logits, labels = logits[:, :-1], labels[:, 1:]
    if logits.shape[:2] != labels.shape:
        return Outcome(Status.UNSUPPORTED, "this model's logits are not one row for each label")
    expected = float(torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten()))

    share = _FLOAT32_TOLERANCE
    if case.dtype != "float32":
        share = _EPSILONS_IN_16_BITS * float(torch.finfo(getattr(torch, case.dtype)).eps)
    difference = tolerance.difference(output.loss.float().mean().cpu(), torch.tensor(expected))
    subject = "the loss against the cross-entropy of its own logits"
    return verdict([Distance(subject, difference, share * expected)])


CHECK = Check(
    "loss",
    _run,
    Use.TRAINING,
    symptom="the loss is not the cross-entropy of the logits",
    tasks=LANGUAGE_MODELS,
)
