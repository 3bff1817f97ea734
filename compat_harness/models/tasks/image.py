"""The tasks of models that take images, alone or with text. Their feed holds the images."""

from __future__ import annotations

from compat_harness.models.tasks.base import Task
from compat_harness.models.tasks.encoder_decoder import EncoderDecoder
from compat_harness.models.tasks.text import CausalDecoder, TextTask


class ImageEncoder(Task):
    """A model of images alone, such as ViT or ResNet."""

    key = "image encoder"
    name = "image"


class ImageTextDecoder(CausalDecoder):
    """A language model that reads images among its tokens, such as LLaVA or Qwen-VL."""

    key = "image-text decoder"
    name = "image and text"
    auto_class = "AutoModelForImageTextToText"
    needs_feed = True


class ImageToText(EncoderDecoder):
    """A model whose encoder reads an image and whose decoder writes text, such as TrOCR."""

    key = "image to text"
    name = "image and text"
    auto_class = "AutoModelForImageTextToText"
    needs_feed = True


class ImageTextEncoder(TextTask):
    """A model that reads an image and a text in one pass, such as CLIP."""

    key = "image-text encoder"
    name = "image and text"
    needs_feed = True
