"""Tests how sets of releases are written, in words and as specifiers."""

import pytest

from compat.facts import ranges

EXAMINED = ["4.48.3", "4.49.0", "4.50.1", "4.50.2", "4.51.3", "4.52.4"]


def test_a_span_names_both_ends_of_a_run_or_its_only_release():
    assert ranges.span(["4.49", "4.50", "4.52"]) == "4.49 to 4.52"
    assert ranges.span(["4.49"]) == "4.49"


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        (EXAMINED, "in every release examined"),
        (["4.48.3"], "before 4.49"),
        (["4.49.0", "4.50.1", "4.52.4"], "in 4.49 to 4.50.1 and from 4.52"),
    ],
)
def test_words_leave_an_end_open_at_the_edge_of_what_was_examined(chosen, words):
    assert ranges.in_words(chosen, EXAMINED) == words


@pytest.mark.parametrize(
    ("chosen", "words", "specifier"),
    [
        (EXAMINED[:2], "up to 4.49.0", "<4.50"),
        (EXAMINED[1:3], "from 4.49 to 4.50", ">=4.49.0,<4.50.2"),
        (EXAMINED[3:], "from 4.50.2", ">=4.50.2"),
    ],
)
def test_a_window_names_a_patch_release_only_inside_a_minor(chosen, words, specifier):
    (window,) = ranges.windows(chosen, EXAMINED)
    assert (window.in_words, window.specifier) == (words, specifier)
