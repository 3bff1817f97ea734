from compat.report.digest import Digest
from compat.report.html import page
from compat.sweep import diagnoses
from tests.explain.logs import SITE, STALE_OVERRIDE
from tests.support.sample_results import cell, results


def test_a_red_cell_carries_its_diagnosis(library):
    scrubbed = STALE_OVERRIDE.replace(SITE, "<site-packages>")
    red = cell(status="error", detail="TypeError", traceback=scrubbed)
    assert diagnoses.added_to(results(red), print, offline=True) == results(red)
    assert not library.requests
    explained = diagnoses.added_to(results(red), print)
    assert "From 1.2, transformers passes count" in page.render(Digest(explained))
