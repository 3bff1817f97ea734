"""The kinds of model that the checks can run, such as a causal decoder or an image encoder.

A `Task` knows what to feed its models and what to read from them. Checks reach a model only
through its task. Users know six tasks by name; here, a name has one class for each way in which
its models are called. Importing this package imports no torch.
"""

from __future__ import annotations

from typing import Tuple, Type

from compat_harness.models.tasks.audio import (
    AudioEncoder,
    AudioTextDecoder,
    AudioTextEncoder,
    SpeechToText,
)
from compat_harness.models.tasks.base import Task
from compat_harness.models.tasks.encoder_decoder import EncoderDecoder
from compat_harness.models.tasks.image import (
    ImageEncoder,
    ImageTextDecoder,
    ImageTextEncoder,
    ImageToText,
)
from compat_harness.models.tasks.text import CausalDecoder, MaskedLanguageModel, TextEncoder

__all__ = [
    "ALL_TASKS", "DECODERS", "ENCODERS", "ENCODER_DECODERS", "LANGUAGE_MODELS",
    "Task", "Tasks", "with_key",
]  # fmt: skip

Tasks = Tuple[Type[Task], ...]

# Models that continue the tokens that they are given.
DECODERS: Tasks = (CausalDecoder, ImageTextDecoder, AudioTextDecoder)
# Models that write an answer to what their encoder has read.
ENCODER_DECODERS: Tasks = (EncoderDecoder, ImageToText, SpeechToText)
# Models that make one pass, and generate nothing.
ENCODERS: Tasks = (
    MaskedLanguageModel, TextEncoder, ImageEncoder, AudioEncoder,
    ImageTextEncoder, AudioTextEncoder,
)  # fmt: skip
# Models that predict tokens, and so can be trained on labels.
LANGUAGE_MODELS: Tasks = (*DECODERS, *ENCODER_DECODERS, MaskedLanguageModel)
ALL_TASKS: Tasks = (*DECODERS, *ENCODER_DECODERS, *ENCODERS)


def with_key(key: str) -> type[Task]:
    """Return the task that a recipe names."""
    return next(task for task in ALL_TASKS if task.key == key)
