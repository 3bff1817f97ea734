"""A file of compat 0.1.0 gains what it lacks as it is read, and today's files are left alone."""

import json
from pathlib import Path

import pytest

from compat.results import store
from compat_harness.checks import DEFAULT_CHECKS
from compat_harness.known import shipped_defects
from tests.support.sample_results import cell, results


def read_back(written, without=()):
    """Return the results as they read from a file that lacks some keys."""
    file = Path("results.json")
    store.write(results(written), file)
    document = json.loads(file.read_text())
    for table in (document, *document["cells"]):
        for key in without:
            table.pop(key, None)
    file.write_text(json.dumps(document))
    return store.read(file)


@pytest.mark.parametrize(
    ("written", "key", "value"),
    [
        (cell("error", detail="TypeError: no"), "exception", "TypeError"),
        (cell("error", detail="crashed with SIGSEGV"), "exception", "SIGSEGV"),
        (cell("error", detail="hung: no result within the timeout of 3 s"), "exception", "timeout"),
        (
            cell("mismatch", detail="logits: not finite, or of another shape"),
            "reason",
            "not-finite",
        ),
        (
            cell("mismatch", detail="asked for sdpa, but the model selected eager"),
            "reason",
            "other-path",
        ),
        (cell("unsupported", detail="flash-attn is not installed"), "reason", "not-installed"),
        (cell("not-run", detail="no test was collected"), "reason", "no-tests"),
        (
            cell("not-run", detail="compat has no tiny checkpoint of this type: x"),
            "reason",
            "no-checkpoint",
        ),
        (cell("mismatch", known="our own words"), "known_by", "matrix"),
        (cell("mismatch", known=shipped_defects()[0].reason), "known_by", "compat"),
    ],
)
def test_only_an_old_files_words_are_read_for_their_meaning(written, key, value):
    assert getattr(read_back(written, without=["checks", key]).cells[0], key) == value
    assert getattr(read_back(written).cells[0], key) is None


def test_an_old_file_tells_by_its_keys_which_checks_its_compat_had():
    assert read_back(cell("pass"), without=["checks", "fingerprint"]).checks == DEFAULT_CHECKS
    assert {"causal", "step:accumulate"} < set(read_back(cell("pass"), without=["checks"]).checks)
