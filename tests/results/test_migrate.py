"""A file of compat 0.1.0 gains what it lacks as it is read, and today's files are left alone."""

from pathlib import Path

import pytest

from compat.results import store
from compat_harness.checks import DEFAULT_CHECKS
from compat_harness.known import shipped_defects
from tests.support.sample_results import cell, results, write_old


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
    assert getattr(store.read(write_old("old.json", written, without=[key])).cells[0], key) == value
    store.write(results(written), Path("new.json"))
    assert getattr(store.read(Path("new.json")).cells[0], key) is None


def test_an_old_file_tells_by_its_keys_which_checks_its_compat_had():
    first = store.read(write_old("old.json", cell("pass"), without=["fingerprint"]))
    assert first.checks == DEFAULT_CHECKS
    assert {"causal", "step:accumulate"} < set(
        store.read(write_old("old.json", cell("pass"))).checks
    )
