"""The forms in which feature extractors hand sound to a model: a waveform, or a spectrogram."""

from __future__ import annotations

from functools import partial
from typing import Iterator, Sequence

from compat_harness.models.inputs.settings import Form, ModelSettings, first_number
from compat_harness.models.tasks.feed import Argument, ones, signal

SOUND_ARGUMENTS = ("input_features", "input_values", "audio_mel")
_MASKS = ("input_features_mask", "feature_attention_mask", "audio_mel_mask", "padding_mask")
# The keys that may say how many features one frame of a spectrogram has.
_FEATURE_KEYS = (
    "num_mel_bins", "feature_projection_input_dim", "input_feat_per_channel", "input_dim",
    "input_feat_size", "input_size", "feature_size", "feat_in",
)  # fmt: skip
_USUAL_FEATURES = (80, 128)
_USUAL_FRAMES = 100
_WAVEFORM_LENGTHS = (6400, 19200)  # multiples of the usual strides


def forms(settings: ModelSettings) -> Iterator[Form]:
    """Yield the forms that fit the model's arguments, the likeliest first."""
    name = settings.first_taken(*SOUND_ARGUMENTS)
    if name is None:
        return
    shapes = [*_waveform_shapes(settings), *_spectrogram_shapes(settings)]
    if name != "input_values":
        shapes = list(_spectrogram_shapes(settings))
    mask_name = settings.first_taken(*_MASKS)
    for shape, length in dict.fromkeys(shapes):
        if mask_name:
            yield partial(_as_signal, name, shape, {mask_name: length})
        yield partial(_as_signal, name, shape, {})


def _as_signal(
    name: str, shape: tuple[int, ...], masks: dict[str, int], rows: Sequence[int]
) -> dict[str, Argument]:
    arguments = {mask_name: ones(len(rows), length) for mask_name, length in masks.items()}
    return {name: signal(len(rows), *shape), **arguments}


def _waveform_shapes(settings: ModelSettings) -> Iterator[tuple[tuple[int, ...], int]]:
    """Yield the shapes that one example's waveform may have, each with its length in time."""
    channels = settings.sound("audio_channels", default=1)
    for length in _WAVEFORM_LENGTHS:
        yield (length,), length
        yield (channels, length), length


def _spectrogram_shapes(settings: ModelSettings) -> Iterator[tuple[tuple[int, ...], int]]:
    """Yield the shapes that one example's spectrogram may have, each with its length in time."""
    stated = [settings.sound(key) for key in _FEATURE_KEYS]
    feature_counts = [first_number(count) for count in stated if count] or list(_USUAL_FEATURES)
    # Whisper and its kin take exactly two frames for each of their positions.
    positions = settings.sound("max_source_positions")
    fixed_length = 2 * positions if positions else settings.config.get("max_length")
    frame_counts = [fixed_length, _USUAL_FRAMES] if fixed_length else [_USUAL_FRAMES]
    for features in (*feature_counts, *settings.input_widths):
        for frames in frame_counts:
            yield (features, frames), frames
            yield (frames, features), frames
            yield (1, frames, features), frames
