"""Supplies the built-in inputs, and opens the pictures and sounds of any input.

The built-in pictures and sounds are computed without a random generator, so that every release of
numpy gives the same ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from compat_harness.diff.probes import StopJob
from compat_harness.diff.protocol import Event, Sample

PLAIN = "The quick brown fox jumps over the lazy dog, and then it"
QUESTION = "What is in this picture?"
TEXTS = {
    "plain text": PLAIN,
    "punctuation": "Well , I do n't know . It 's $1,234.56 (or 7%) ... isn't it ?!",
    "white space": "  two  spaces,\ta tab,\r\na line end\n\n\u00a0and one more ",
    "code": "def f(x):\n    return {\"a\": x**2, 'b': [0x1F]}  # <tag> https://example.com/?q=1",
    "other scripts": (
        "Caf\u00e9 cafe\u0301 \u0130\u00df \ufb01 \uff21\u00b2 \u4f60\u597d\u3002 \ud55c\uae00 "
        "\u043c\u0438\u0440 \u0633\u0644\u0627\u0645 \U0001f469\u200d\U0001f4bb a\u200bb"
    ),
    "long text": " ".join(f"On day {day} we walked {day * 7} miles." for day in range(1, 25)),
    "empty text": "",
}
_CHATS = {
    "one turn": [("user", "What is the capital of France?")],
    "several turns": [("user", " Hi!\n"), ("assistant", "Hello. "), ("user", "Say {{ 'x' }} <b>")],
    "a system turn": [("system", "Answer briefly."), ("user", "Why is the sky blue?")],
}
# The rest are awkward only for a tokenizer. To a model they are more ids, and cost time.
FOR_THE_MODEL = ("plain text", "long text", "one turn")
_PICTURES = {"a wide picture": (320, 200), "a tall picture": (97, 251)}  # width and height
_SOUNDS = {"a short sound": 1.0, "a longer sound": 3.3}  # seconds


def built_in(*, text: bool, images: bool, audio: bool) -> list[Sample]:
    """Return the built-in inputs for a model that takes these kinds."""
    samples = []
    if images:
        samples += [Sample(name, image=name) for name in _PICTURES]
    if audio:
        samples += [Sample(name, audio=name) for name in _SOUNDS]
    if text:
        samples += [Sample(label, text=content) for label, content in TEXTS.items()]
        samples += built_in_chats()
    return samples


def built_in_chats() -> list[Sample]:
    """Return the built-in conversations."""
    return [
        Sample(label, messages=[{"role": role, "content": content} for role, content in turns])
        for label, turns in _CHATS.items()
    ]


def picture(sample: Sample) -> Any:
    """Return a sample's image, in RGB."""
    from PIL import Image  # it is installed only for models that take images

    if sample.image in _PICTURES:
        width, height = _PICTURES[sample.image]
        y, x = np.mgrid[:height, :width]
        # A gradient, hard edges and fine detail, which ways of resizing treat differently.
        channels = [x * 255 // width, (x // 9 + y // 13) % 2 * 255, (x * x + 3 * y * y) // 7 % 256]
        return Image.fromarray(np.stack(channels, axis=-1).astype("uint8"))
    try:
        return Image.open(sample.image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise StopJob(Event.BAD_INPUT, f"{sample.label}: unreadable image: {error}") from error


def sound(sample: Sample, rate: int) -> Any:
    """Return a sample's audio as one channel, with `rate` values a second."""
    if sample.audio in _SOUNDS:
        time = np.arange(int(_SOUNDS[sample.audio] * rate)) / rate
        # A rising voice with overtones, in syllables, over a sweep that fills the high bands.
        phase = 2 * np.pi * (120 * time + 25 * time**2)
        voice = sum(np.sin(overtone * phase) / overtone for overtone in range(1, 12))
        sweep = np.sin(2 * np.pi * 3700 * time**2)
        return (0.2 * voice * np.sin(4 * np.pi * time) ** 2 + 0.02 * sweep).astype("float32")

    import soundfile  # it is installed only when the inputs name a sound file

    try:
        channels, own_rate = soundfile.read(sample.audio, dtype="float32", always_2d=True)
        # Plain interpolation is enough, since both releases get the same values.
        positions = np.arange(0, len(channels), own_rate / rate)
        values = np.interp(positions, np.arange(len(channels)), channels.mean(axis=1))
    except (RuntimeError, ValueError) as error:
        raise StopJob(Event.BAD_INPUT, f"{sample.label}: unreadable audio: {error}") from error
    return values.astype("float32")
