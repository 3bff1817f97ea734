"""Checks that one step of `Trainer` runs, moves the weights and leaves them finite."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from compat_harness.cells import Case, Outcome, Status
from compat_harness.checks import Check, Prerequisite, Use
from compat_harness.measure.scratch import scratch_folder
from compat_harness.models.tasks import LANGUAGE_MODELS

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench

_ROWS = 2


def _run(bench: Bench, case: Case) -> Outcome:
    model = bench.load(case)
    before = [weight.detach().cpu().clone() for weight in model.parameters()]
    loss = _train_one_step(bench, model, case.dtype)
    after = [weight.detach().cpu() for weight in model.parameters()]

    if not math.isfinite(loss) or not all(weight.isfinite().all() for weight in after):
        return Outcome(Status.MISMATCH, "the loss or the weights are not finite after one step")
    moved = sum(not old.equal(new) for old, new in zip(before, after))
    status = Status.PASS if moved else Status.MISMATCH
    return Outcome(status, f"one step moved {moved} of {len(after)} tensors, loss {loss:.3g}")


def _train_one_step(bench: Bench, model: Any, dtype: str) -> float:
    """Train on the task's one batch, and return the loss."""
    import transformers

    from compat_harness import adapters

    batch = bench.task.training_batch(model)
    # Adam's epsilon rounds to zero in 16-bit weights, and a small step rounds away.
    optimiser = {} if dtype == "float32" else {"optim": "sgd", "learning_rate": 1.0}
    with scratch_folder() as folder:
        arguments = adapters.training_arguments(
            bench.device,
            output_dir=folder,
            max_steps=1,
            per_device_train_batch_size=_ROWS,
            report_to=[],
            save_strategy="no",
            disable_tqdm=True,
            remove_unused_columns=False,
            **optimiser,
        )
        # The batch is made whole, since its images may be one list of patches.
        trainer = transformers.Trainer(
            model=model,
            args=arguments,
            train_dataset=[{"row": row} for row in range(_ROWS)],
            data_collator=lambda rows: dict(batch),
        )
        return float(trainer.train().training_loss)


CHECK = Check(
    "trainer",
    _run,
    Use.TRAINING,
    tasks=LANGUAGE_MODELS,
    needs=(Prerequisite.ACCELERATE,),
    trains=True,
)
