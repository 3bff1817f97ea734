"""Finds, by trial, the inputs on which a model runs. The answer is a task with a `Feed`.

A model's signature says which arguments it takes, and its config says most of their sizes. What
neither says, such as whether an image comes whole or in tiles, is settled by trying each form
that processors are known to give. The same search serves tiny checkpoints and real weights.
"""

from __future__ import annotations

from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Iterator

import torch

from compat_harness import adapters
from compat_harness.models import tasks
from compat_harness.models.inputs import images, placeholders, sounds
from compat_harness.models.inputs.settings import Form, ModelSettings
from compat_harness.models.tasks.base import Task, output_fields
from compat_harness.models.tasks.encoder_decoder import EncoderDecoder
from compat_harness.models.tasks.feed import Feed, integers, ones
from compat_harness.models.tasks.text import LENGTH, TextTask, fixed_tokens

# The outputs that say most about a model, best first.
_BEST_OUTPUTS = (
    "logits", "logits_per_image", "logits_per_audio", "text_embeds", "image_embeds",
    "audio_embeds", "last_hidden_state", "pooler_output",
)  # fmt: skip
_MOST_OUTPUTS = 3
_SMALLEST_EFFECT = 1e-3  # the share of the outputs that another image or sound must change


class NoFeedError(Exception):
    """No form of input that was tried made the model run."""

    def __init__(self, message: str, modules_run: int = 0) -> None:
        super().__init__(message)
        self.modules_run = modules_run  # by the form that got furthest


def fed(task: Task, model: Any, device: str) -> Task:
    """Return the task with a feed on which this model runs, and uses its images or sound."""
    furthest = NoFeedError("it takes its images or sound in no form that is known", -1)
    for form in _forms_for(task, model):
        with _modules_run() as modules:
            try:
                return _tried(task, form, model, device)
            except Exception as error:
                if len(modules) > furthest.modules_run:
                    furthest = NoFeedError(f"{type(error).__name__}: {error}", len(modules))
                    furthest.__cause__ = error
    raise furthest


@contextmanager
def _modules_run() -> Iterator[set[int]]:
    modules: set[int] = set()
    with torch.nn.modules.module.register_module_forward_hook(
        lambda module, inputs, output: modules.add(id(module))
    ):
        yield modules


def _forms_for(task: Task, model: Any) -> Iterator[Form]:
    settings = ModelSettings.of(model)
    if "image" in task.name:
        yield from images.forms(settings)
    elif "audio" in task.name:
        yield from sounds.forms(settings)
    else:
        yield lambda rows: {}


def _tried(task: Task, form: Form, model: Any, device: str) -> Task:
    """Return the task with its feed in this form, or raise what the model raises on it."""
    feed = Feed(arguments={**_side_inputs(task, model), **form([0, 1])})
    if isinstance(task, TextTask):
        feed = replace(feed, token_masks=_token_masks(model, feed), last_token=_end(task, model))
    if isinstance(task, TextTask) and form([0]):
        feed = placeholders.with_prefix(task, feed, form, model, device)
    task = task.with_feed(feed)

    inputs = task.inputs(model, device)
    with torch.no_grad():
        fields = output_fields(task.raw_output(model, inputs))
    if type(task) in tasks.ENCODERS and task.needs_feed:
        task = task.with_feed(replace(feed, outputs=_chosen_outputs(task, fields)))
    elif fields["logits"].ndim != 3:
        raise ValueError("its logits are not one row of scores for each token")
    _require_signals_to_matter(task, model, inputs)
    return task


def _side_inputs(task: Task, model: Any) -> dict[str, Any]:
    """Return the small further arguments that some models cannot do without."""
    takes = adapters.arguments_of(model)
    arguments = {}
    if "qformer_input_ids" in takes:
        arguments["qformer_input_ids"] = integers([[5, 9, 7], [8, 4, 6]])
        arguments["qformer_attention_mask"] = ones(2, 3)
    if "bbox" in takes:  # where each word is on its page
        boxes = [[place, place + 1, place + 4, place + 6] for place in range(LENGTH)]
        arguments["bbox"] = integers([boxes, boxes[::-1]])
    has_decoder = "decoder_input_ids" in takes and model.config.is_encoder_decoder
    if has_decoder and not isinstance(task, EncoderDecoder):
        arguments["decoder_input_ids"] = integers(fixed_tokens(model, "cpu").flip(1).tolist())
    return arguments


def _token_masks(model: Any, feed: Feed) -> dict[str, list[int]]:
    """Return the masks that say which image each token may attend to."""
    takes = adapters.arguments_of(model)
    if "aspect_ratio_mask" in feed.arguments:
        return {"cross_attention_mask": feed.arguments["aspect_ratio_mask"]["ones"][1:]}
    if "image_attention_mask" in takes and "pixel_values" in feed.arguments:
        return {"image_attention_mask": [1]}
    return {}


def _end(task: Task, model: Any) -> int | None:
    """Return the end-of-text token, for a model that may pool its outputs there."""
    if type(task) not in tasks.ENCODERS or not task.needs_feed:
        return None
    token = ModelSettings.of(model).text("eos_token_id")
    is_valid = isinstance(token, int) and 0 <= token < adapters.vocabulary_size(model)
    return token if is_valid else None


def _chosen_outputs(task: Task, fields: dict[str, Any]) -> dict[str, float]:
    """Return the outputs to compare, each with a power of two near its magnitude."""
    fields.pop("loss", None)
    names = [name for name in _BEST_OUTPUTS if name in fields] or list(fields)
    if not names:
        raise ValueError("it returns no floating-point tensor")
    if task.name == "text encoder":  # one output keeps its rows, which the padding check needs
        names = names[:1]
    magnitudes = {}
    for name in names[:_MOST_OUTPUTS]:
        usable = fields[name].float().nan_to_num(0, 0, 0)
        magnitude = usable.abs().median().clamp(min=1e-6)
        magnitudes[name] = float(2 ** magnitude.log2().round())
    return magnitudes


def _require_signals_to_matter(task: Task, model: Any, inputs: dict[str, Any]) -> None:
    """Raise if the outputs are not finite, or if the model ignores its images or sound."""
    usual = task.outputs(model, inputs)
    if not usual.isfinite().all():
        raise ValueError("its outputs are not finite")
    signals = [name for name, argument in task.feed.arguments.items() if "signal" in argument]
    if not signals:
        return
    other = task.outputs(model, {**inputs, **{name: -inputs[name].flip(-1) for name in signals}})
    if other.shape == usual.shape and (other - usual).norm() < _SMALLEST_EFFECT * usual.norm():
        raise ValueError(f"its outputs do not depend on {signals[0]}")
