"""Checks a family's tokenizer: its ids, decoding, saving, windows, chat masks and conversion."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from compat_harness.cells import Case, Outcome, Status
from compat_harness.checks import Check, Prerequisite, Use, variant_of
from compat_harness.measure.modelless import once_for_every_path
from compat_harness.measure.scratch import scratch_folder
from compat_harness.models.families import CONFIG, Family

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench


def _run(bench: Bench, case: Case) -> Outcome:
    return once_for_every_path(bench, case, partial(_measure, bench.family, variant_of(case)))


def _measure(family: Family, variant: str) -> Outcome:
    from compat_harness.checks.tokenizer import chat, converting, encoding, saving, windows
    from compat_harness.checks.tokenizer.files import TokenizerFiles

    if family.tokenizer_folder is None:  # which the plan could not know of a model on the Hub
        return Outcome(Status.UNSUPPORTED, "this checkpoint has no tokenizer")
    body = {
        "ids": encoding.ids,
        "decoding": encoding.decoding,
        "saving": saving.saving,
        "overflow": windows.overflow,
        "assistant_mask": chat.assistant_mask,
        "conversion": converting.conversion,
    }[variant]
    files = TokenizerFiles(family.tokenizer_folder)
    if files.folder == family.folder:
        return body(files)
    # `AutoTokenizer` chooses its class by the model's config too.
    with scratch_folder() as scratch:
        return body(files.copied_to(Path(scratch), family.folder / CONFIG))


CHECK = Check(
    "tokenizer",
    _run,
    Use.PREPROCESSING,
    symptom={
        "ids": "the tokenizer gives other ids than its tokenizer.json",
        "decoding": "the tokenizer decodes otherwise than its tokenizer.json",
        "saving": "a saved tokenizer does not do the same",
        "overflow": "overflow windows do not cover the text",
        "assistant_mask": "a chat's assistant mask is wrong",
        "conversion": "a converted tokenizer differs from its source",
    },
    only_in="tokenizing",
    needs=(Prerequisite.TOKENIZER, Prerequisite.SENTENCEPIECE),
    variants=("ids", "decoding", "saving", "overflow", "assistant_mask", "conversion"),
)
