"""Says what mark a cell gets in the ledger, and for which causes.

A *cell* is the outcome of one check on one model. Its `known` field names only the first defect
that explains it. But two defects can meet in one cell, and each must count there.
"""

import re

from compat.chronicle.labelling import Labeller
from compat.chronicle.runs import without_particulars
from compat.defects.ledger import Cause, Mark
from compat.facts.defects import ANY_MODEL
from compat.results.model import Cell, Environment
from compat_harness.cells import ATTENTION_PATHS, Status
from compat_harness.known import Known, listed

PASSING_CHANGE = Cause(
    "the outputs differ from those of the releases before and after, which agree",
    Mark.CHANGED,
    is_traced=False,
)
_OTHER_PATH = re.compile(rf"asked for ({'|'.join(ATTENTION_PATHS)}), but ")
# What is wrong if a check's numbers differ, for a reader who does not know the checks.
_SYMPTOMS = {
    "golden": "a forward pass differs from the recorded outputs",
    "parity": "a forward pass differs between attention paths or masks",
    "generate": "generation with a cache differs from a full pass",
    "padding": "a padded batch differs from its rows alone",
    "packing": "packed sequences see each other",
    "backward": "the gradients differ from the reference",
    "offload": "offloading a layer changes the outputs",
    "causal": "tokens see later tokens",
    "loss": "the loss is not the cross-entropy of the logits",
    "step": "Trainer's update differs from one by hand",
    "resume": "a resumed run differs from an unbroken one",
    "checkpointing": "gradient checkpointing changes the gradients",
    "ddp": "training on two ranks differs from training on one",
    "decoding:beams": "beam search differs from a full pass",
    "decoding:static": "generation on a static cache differs from a full pass",
    "decoding:embeds": "generation from inputs_embeds differs from a full pass",
    "decoding:second_turn": "a second turn on a filled cache differs from a full pass",
    "roundtrip": "saving and loading changes the outputs",
    "autocast": "autocast blurs far positions",
    "tokenizer:ids": "the tokenizer gives other ids than its tokenizer.json",
    "tokenizer:decoding": "the tokenizer decodes otherwise than its tokenizer.json",
    "tokenizer:saving": "a saved tokenizer does not do the same",
    "tokenizer:overflow": "overflow windows do not cover the text",
    "tokenizer:assistant_mask": "a chat's assistant mask is wrong",
    "tokenizer:conversion": "a converted tokenizer differs from its source",
}


def mark_of(cell: Cell) -> Mark:
    """Return the mark of one cell."""
    if cell.status is Status.MISMATCH and _OTHER_PATH.match(cell.detail):
        return Mark.OTHER_PATH
    if cell.status is Status.PASS and cell.known_by == "compat":
        return Mark.CHANGED  # a shipped defect says that this release's outputs are the wrong ones
    return Mark[cell.status.name]


def causes_of(cell: Cell, environment: Environment, labeller: Labeller) -> list[Cause]:
    """Return every cause of a red cell, and none for any other."""
    mark = mark_of(cell)
    if not cell.status.is_red and mark is not Mark.CHANGED:
        return []
    if cell.known is None:
        return [Cause(_symptom_of(cell), mark, is_traced=False)]
    causes = {cell.known: Cause(cell.known, mark, is_traced=True)}
    if cell.known_by == "compat":
        for defect in labeller.expecting(environment, cell.case):
            if defect.reason == cell.known or _is_further_cause(defect, cell):
                causes[defect.reason] = _cause_from(defect, mark)
    return list(causes.values())


def _is_further_cause(defect: Known, cell: Cell) -> bool:
    """Say whether a defect also moves the numbers of a cell that another one explains."""
    return cell.difference is not None and not defect.detail and defect.explains(cell.status, "")


def _cause_from(defect: Known, mark: Mark) -> Cause:
    reaches_any = not defect.family or ANY_MODEL in listed(defect.facts.get("reaches", ()))
    return Cause(
        defect.reason,
        mark,
        is_traced=True,
        source=defect.facts.get("source", ""),
        is_shared=reaches_any and not defect.features,
        features=defect.features,
    )


def _symptom_of(cell: Cell) -> str:
    """Return how a cell failed, in words that other models with the same cause share."""
    if cell.status is Status.MISMATCH and cell.difference is not None:
        symptom = _SYMPTOMS.get(cell.check) or _SYMPTOMS.get(cell.check.partition(":")[0])
        if symptom:
            return symptom
    return without_particulars(cell.detail)
