"""Works out how many tokens must hold the place of each example's image or sound.

A language model that reads images replaces a run of placeholder tokens with the image's features,
and the two counts must agree. A processor knows the count. Without one, this asks the model: it
runs each example with a single placeholder, and sees how many features were made.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import torch

from compat_harness import adapters
from compat_harness.models.inputs.settings import Form, ModelSettings
from compat_harness.models.tasks.feed import Feed
from compat_harness.models.tasks.text import TextTask, fixed_tokens

_FILLER = 4  # an ordinary token, which makes the two rows equally long
_MOST_PLACEHOLDERS = 16_384
_MOST_GUESSES = 6


def with_prefix(task: TextTask, feed: Feed, form: Form, model: Any, device: str) -> Feed:
    """Return the feed with the tokens that go before the text, if the model needs any."""
    settings = ModelSettings.of(model)
    medium = "audio" if task.name == "audio" else "image"
    keys = [f"{medium}_token_id", f"{medium}_token_index", f"{medium}_placeholder_token_id"]
    placeholder = settings.config.get(keys[0]) or settings.text(*keys)
    if "input_ids" not in settings.takes:
        return feed
    if placeholder is None and "image_embeds_position_mask" in settings.takes:
        placeholder = 0  # a mask marks the places, and not a token
    if placeholder is None or not 0 <= placeholder < adapters.embedded_tokens(model):
        return feed

    # Some models find an image by the tokens around it.
    opening = _token(settings, f"{medium}_start_token_id", "vision_start_token_id")
    closing = _token(settings, f"{medium}_end_token_id", "vision_end_token_id")
    feed = replace(feed, placeholder=placeholder)
    rows = []
    for row in (0, 1):
        alone = _Example(task, feed, form, row, (opening, closing), model, device)
        rows.append([opening, *[placeholder] * alone.placeholder_count(), closing])
    longest = max(map(len, rows))
    return replace(feed, prefix=[row + [_FILLER] * (longest - len(row)) for row in rows])


def _token(settings: ModelSettings, *keys: str) -> int:
    return next((settings.config[key] for key in keys if settings.config.get(key)), _FILLER)


class _Example:
    """One of the two examples, run on its own with one number of placeholders after another."""

    def __init__(
        self,
        task: TextTask,
        feed: Feed,
        form: Form,
        row: int,
        surrounding: tuple[int, int],
        model: Any,
        device: str,
    ) -> None:
        own = form([row])
        shared = {name: _first_row(value) for name, value in feed.arguments.items()}
        self._task = task.with_feed(replace(feed, arguments={**shared, **own}))
        self._surrounding = surrounding
        self._model = model
        self._device = device

    def placeholder_count(self) -> int:
        """Return the number of placeholders on which the example runs, or raise."""
        first_error, guesses = self._first_run()
        errors = []
        for count in guesses[:_MOST_GUESSES]:
            try:
                self._run(count)
            except Exception as error:
                errors.append(error)
            else:
                return count
        if first_error is None:
            return 1
        # With the right count, the model gets further, and fails in other words.
        news = [error for error in errors if _wording(error) != _wording(first_error)]
        raise (news or [first_error])[0]

    def _first_run(self) -> tuple[Exception | None, list[int]]:
        """Run with one placeholder. Return the error, if any, and the counts that it suggests."""
        width = self._model.get_input_embeddings().weight.shape[-1]
        made: list[int] = []  # how many vectors of the text's width each module gave

        def note(module: Any, inputs: Any, output: Any) -> None:
            is_features = isinstance(output, torch.Tensor) and output.shape[-1:] == (width,)
            if is_features and not isinstance(module, torch.nn.Embedding):
                made.append(output.numel() // width)

        error = None
        with torch.nn.modules.module.register_module_forward_hook(note):
            try:
                self._run(1)
            except Exception as raised:
                error = raised
        # The message usually gives the count, either in vectors or in single numbers.
        quoted = [int(number) for number in re.findall(r"\d+", str(error or ""))]
        in_vectors = [number // width for number in quoted if number % width == 0]
        text_length = self._tokens(1).shape[1]
        seen = [count for count in reversed(made) if count != text_length]
        guesses = dict.fromkeys([*in_vectors, *seen[:1], *quoted, *seen])
        return error, [count for count in guesses if 1 < count <= _MOST_PLACEHOLDERS]

    def _tokens(self, count: int) -> Any:
        opening, closing = self._surrounding
        text = fixed_tokens(self._model, self._device)[:1]
        prefix = [opening, *[self._task.feed.placeholder] * count, closing]
        return torch.cat([text.new_tensor([prefix]), text], dim=1)

    def _run(self, count: int) -> None:
        inputs = self._task.inputs_for(self._model, self._tokens(count), self._device)
        if self._model.config.is_encoder_decoder:
            inputs["decoder_input_ids"] = inputs["input_ids"][:, -2:]
        with torch.no_grad():
            self._task.raw_output(self._model, inputs)


def _wording(error: Exception) -> str:
    return re.sub(r"\d+", "", str(error))


def _first_row(argument: dict[str, Any]) -> dict[str, Any]:
    """Return an argument that was made for two examples, for one."""
    [(kind, value)] = argument.items()
    return {kind: value[:1] if kind == "integers" else [1, *value[1:]]}
