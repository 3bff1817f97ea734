"""Results made by hand, for the code that reads them."""

from compat.results.model import Cell, Environment, Results
from compat_harness.cells import Status
from compat_harness.fingerprint import Fingerprint


def fingerprint(weights, number):
    return Fingerprint(weights, [float(number), 0.0], tolerance=1e-3)


def cell(status, release="4.1", family="llama", check="golden", detail="detail", **fields):
    return Cell(
        *(release, {"transformers": release}, family, "sdpa", "float32", "cpu", check),
        *(Status(status), "measured", detail),
        **fields,
    )


def results(*cells, stale=()):
    environments = {
        given.environment: Environment(given.environment, "session", given.pins, rerun=("default",))
        for given in cells
    }
    return Results("0.1.0", "2026-01-01T00:00:00+00:00", (*environments.values(),), cells, stale)
