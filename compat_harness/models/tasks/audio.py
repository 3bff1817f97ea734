"""The tasks of models that take sound, alone or with text. Their feed holds the sound."""

from __future__ import annotations

from compat_harness.models.tasks.base import Task
from compat_harness.models.tasks.encoder_decoder import EncoderDecoder
from compat_harness.models.tasks.text import CausalDecoder, TextTask


class AudioEncoder(Task):
    """A model of sound alone, such as wav2vec 2.0."""

    key = "audio encoder"
    name = "audio"


class SpeechToText(EncoderDecoder):
    """A model whose encoder hears speech and whose decoder writes it down, such as Whisper."""

    key = "speech to text"
    name = "audio"
    auto_class = "AutoModelForSpeechSeq2Seq"
    needs_feed = True


class AudioTextDecoder(CausalDecoder):
    """A language model that reads sound among its tokens, such as Qwen2-Audio."""

    key = "audio-text decoder"
    name = "audio"
    auto_class = "AutoModelForSeq2SeqLM"
    needs_feed = True


class AudioTextEncoder(TextTask):
    """A model that reads a sound and a text in one pass, such as CLAP."""

    key = "audio-text encoder"
    name = "audio"
    needs_feed = True
