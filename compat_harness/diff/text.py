"""Defines the stages of a tokenizer: `tokens`, `decoded` and `chat`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping, Sequence

from compat_harness.diff.probes import Probe
from compat_harness.diff.protocol import Sample
from compat_harness.diff.samples import PLAIN, TEXTS

_IDS_SHOWN = 4
_CHARACTERS_BEFORE, _CHARACTERS_AFTER = 8, 16
_SHORT = "Is it? Yes."


def token_probes(tokenizer: Any, texts: Mapping[str, str], *, required: bool) -> list[Probe]:
    """Return a call for each text, and calls that pair, pad, truncate and split."""
    if not texts:  # a speech model's tokenizer matters even when every input is a sound
        texts, required = TEXTS, False
    probes = [Probe(label, {"text": text}, required) for label, text in texts.items()]
    probes[0] = replace(probes[0], required=True)
    first = next(filter(None, texts.values()), PLAIN)
    special = " a ".join(map(str, tokenizer.all_special_tokens[:4]))
    windows = {"max_length": 8, "stride": 2, "return_overflowing_tokens": True}
    return [
        *probes,
        Probe("special tokens", {"text": f"b{special}c"}),
        Probe("a pair", {"text": first, "text_pair": _SHORT}),
        Probe("a padded batch", {"text": [first, _SHORT], "padding": True}),
        Probe("truncation", {"text": first, "truncation": True, "max_length": 6}),
        Probe("overflow windows", {"text": first, "truncation": True, **windows}),
    ]


def encode(tokenizer: Any, extra: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return all that the tokenizer gives for one call, with the ids first."""
    encoded = tokenizer(**given, **extra)
    return {"input_ids": encoded["input_ids"], **encoded}


def token_difference(before: Mapping[str, Any], after: Mapping[str, Any]) -> str | None:
    """Word the first difference between two encodings."""
    for name, old in before.items():
        if name not in after:
            return f"{name} is no longer returned"
        if old != after[name]:
            return f"{name} {list_difference(old, after[name])}"
    # An encoding is passed whole to the model, so a new key is a new input.
    added = [name for name in after if name not in before]
    return f"{added[0]} is now returned too" if added else None


def list_difference(old: Any, new: Any) -> str:
    """Show where two unequal lists of ids, or lists of such lists, part."""
    if not (isinstance(old, list) and isinstance(new, list)):
        return f"{old} -> {new}"
    start = _length_in_common(old, new)
    if any(isinstance(item, list) for item in old[:1] + new[:1]):
        if len(old) != len(new):
            return f"has {len(old)} -> {len(new)} rows"
        return list_difference(old[start], new[start])
    shown = slice(start, start + _IDS_SHOWN)
    return f"from position {start}: {old[shown]} -> {new[shown]}"


def _length_in_common(old: Sequence[Any], new: Sequence[Any]) -> int:
    unequal = (index for index, (first, second) in enumerate(zip(old, new)) if first != second)
    return next(unequal, min(len(old), len(new)))


def decode_probes(encodings: Sequence[Probe]) -> list[Probe]:
    """Return calls that decode the recorded ids, with and without the special tokens."""
    probes = []
    for probe in encodings:
        if probe.worked and set(probe.given) <= {"text", "add_special_tokens"}:
            for skip in (False, True):
                given = {"token_ids": probe.seen["input_ids"], "skip_special_tokens": skip}
                probes.append(Probe(probe.label, given, probe.required))
    return probes


def decode(tokenizer: Any, extra: Mapping[str, Any], given: Mapping[str, Any]) -> Any:
    """Return the text for some ids."""
    return tokenizer.decode(**given, **extra)


def text_difference(before: str, after: str) -> str | None:
    """Show where two texts part."""
    if before == after:
        return None
    parting = _length_in_common(before, after)
    shown = slice(max(parting - _CHARACTERS_BEFORE, 0), parting + _CHARACTERS_AFTER)
    return f"{before[shown]!r} -> {after[shown]!r}"


def has_template(owner: Any, *, or_default: bool = False) -> bool:
    """Say whether a tokenizer or processor has a chat template.

    Before 4.44 every tokenizer had a default one, even BERT's, so that counts only on request.
    """
    if getattr(owner, "chat_template", None):
        return True
    return or_default and bool(getattr(owner, "default_chat_template", None))


def conversation(sample: Sample, question: str, *, in_parts: bool) -> list[dict[str, Any]]:
    """Return a sample as messages. A processor's template takes their content `in_parts`."""
    messages = sample.messages or [{"role": "user", "content": sample.text or question}]
    if not in_parts or not all(isinstance(message["content"], str) for message in messages):
        return messages
    turns = [
        {**message, "content": [{"type": "text", "text": message["content"]}]}
        for message in messages
    ]
    media = [{"type": kind} for kind in ("image", "audio") if getattr(sample, kind)]
    asking = next((turn for turn in turns if turn["role"] == "user"), turns[0])
    asking["content"][:0] = media
    return turns


def render(owner: Any, extra: Mapping[str, Any], messages: list[dict[str, Any]]) -> Any:
    """Return the prompt that a chat template makes of some messages."""
    is_open = messages[-1]["role"] != "assistant"
    return owner.apply_chat_template(
        messages, tokenize=False, add_generation_prompt=is_open, **extra
    )
