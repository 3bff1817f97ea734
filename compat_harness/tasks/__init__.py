"""The kinds of model that the checks can run, such as a causal decoder or a text encoder.

A `Task` knows which auto class loads its models, what to feed them and what to read from them.
Checks reach a model only through its task. Importing this package imports no torch.
"""

from __future__ import annotations

from typing import Any, Mapping

from compat_harness.tasks.base import Task
from compat_harness.tasks.causal_decoder import CAUSAL_DECODER
from compat_harness.tasks.encoder_decoder import ENCODER_DECODER
from compat_harness.tasks.text_encoder import TEXT_ENCODER

__all__ = ["ALL_TASKS", "CAUSAL_DECODER", "ENCODER_DECODER", "TEXT_ENCODER", "Task", "for_config"]

# The first task that recognises a config gets it, so the most general comes last.
ALL_TASKS: tuple[Task, ...] = (ENCODER_DECODER, TEXT_ENCODER, CAUSAL_DECODER)


def for_config(config: Mapping[str, Any]) -> Task:
    """Return the task of the checkpoint that has this config.json."""
    return next(task for task in ALL_TASKS if task.recognises(config))
