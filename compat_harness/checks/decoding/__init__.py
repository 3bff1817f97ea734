"""Checks the ways of decoding that `generate` leaves out: beams, other caches, and further turns.

Each variant is the function of that name in `searches.py` or `caches.py`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from compat_harness.cells import Case, Outcome, Status
from compat_harness.checks import Check, Use, variant_of
from compat_harness.failures import first_sentence
from compat_harness.models.tasks import DECODERS, ENCODER_DECODERS

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench

_SEARCHES = ("beams", "beam_end", "greedy")
_CACHES = ("static", "embeds", "second_turn")


def _run(bench: Bench, case: Case) -> Outcome:
    from compat_harness import adapters
    from compat_harness.checks.decoding import caches, searches

    variant = variant_of(case)
    body = getattr(searches if variant in _SEARCHES else caches, variant)
    try:
        return body(bench, case)  # type: ignore[no-any-return]
    except Exception as error:
        if adapters.declines_decoding(error):
            return Outcome(Status.UNSUPPORTED, first_sentence(str(error)))
        raise


CHECK = Check(
    "decoding",
    _run,
    Use.INFERENCE,
    symptom={
        "beams": "beam search differs from a full pass",
        "static": "generation on a static cache differs from a full pass",
        "embeds": "generation from inputs_embeds differs from a full pass",
        "second_turn": "a second turn on a filled cache differs from a full pass",
    },
    only_in="generation",
    tasks=(*DECODERS, *ENCODER_DECODERS),
    variants=(*_SEARCHES, *_CACHES),
)
