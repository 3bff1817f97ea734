"""Puts what a probe saw in place of a prediction, as far as the probe tested it."""

from dataclasses import replace

from compat.doctor.model import Reason, Verdict
from compat.facts.attention import Call, Standing
from compat.machine.probe import PROBED_FEATURES, Observation

_REFUSED = (Standing.UNSUPPORTED, Standing.WRONG_OUTPUT, Standing.BROKEN)
_STANDINGS = {
    "import-failed": Standing.BROKEN,
    "crashed": Standing.BROKEN,
    "raised": Standing.UNSUPPORTED,
    "wrong": Standing.WRONG_OUTPUT,
}


def merged(predicted: Verdict, seen: Observation, call: Call) -> Verdict:
    if standing := _STANDINGS.get(seen.result):
        # A prediction that foresaw the failure knows its kind better than the error text does.
        agreed = predicted.status in _REFUSED and standing is not Standing.BROKEN
        status = predicted.status if agreed else standing
        reasons = (
            Reason(status, seen.detail),
            *(r for r in predicted.reasons if r.standing in _REFUSED),
        )
        return replace(predicted, status=status, reasons=reasons, evidence="measured")
    untested = sorted(call.features - PROBED_FEATURES) + ["uneven head dims"] * call.uneven
    if seen.result == "inconclusive":
        return _remarked(predicted, f"the probe could not tell: {seen.detail}")
    if untested:
        return _remarked(predicted, f"the probe passed, but does not test {', '.join(untested)}")
    standing_doubts = [
        r for r in predicted.reasons if r.in_transformers and r.standing is not Standing.RUNS
    ]
    if standing_doubts:
        held = replace(
            predicted, status=standing_doubts[0].standing, reasons=tuple(standing_doubts)
        )
        return _remarked(held, "the kernel itself passed the probe")
    reason = Reason(Standing.RUNS, seen.detail)
    return replace(predicted, status=Standing.RUNS, reasons=(reason,), evidence="measured")


def _remarked(verdict: Verdict, text: str) -> Verdict:
    return replace(verdict, reasons=(*verdict.reasons, Reason(Standing.RUNS, text)))
