"""Results made by hand, for the code that reads them."""

import json
from pathlib import Path

from compat.results import store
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


def write_old(path, *cells, without=()):
    """Write cells as compat 0.1.0 did, which is with no `checks`, and without some more keys."""
    document = store.as_json(results(*cells))
    del document["checks"]
    for table in document["cells"]:
        for key in without:
            del table[key]
    Path(path).write_text(json.dumps(document))
    return Path(path)


def from_old_file(given):
    """Return a cell as it reads from a file of compat 0.1.0."""
    return store.read(write_old("old.json", given)).cells[0]
