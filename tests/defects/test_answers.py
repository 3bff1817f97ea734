"""What a lookup says, on results made by hand. A track of letters gives each release's cell."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat.defects import questions
from compat.defects.building import ledger_of
from compat.errors import InputError
from compat.report.formats import defects_json
from compat.report.text import defects, outline
from compat.results.timeline import Timeline
from tests.support.planted_defects import planted, row
from tests.support.sample_history import RELEASES, results, track

KNOWN = {"known": "the reason", "known_by": "compat"}
EVERY_RELEASE = track("pppppp", "gptj", check="forward")


def ledger_from(*cells):
    found = results([*cells, *EVERY_RELEASE])
    return ledger_of(found, Timeline(found))


def answer(cells, model="opt", *releases):
    return defects_json.of_question(questions.ask(ledger_from(*cells), model, list(releases)))


def red_as_known(letters, *arguments, **fields):
    """Return a track whose red cells, and no others, have a known cause."""
    red = "".join(letter if letter in "me" else "." for letter in letters)
    others = "".join("." if letter in "me" else letter for letter in letters)
    return [*track(red, *arguments, **KNOWN, **fields), *track(others, *arguments, **fields)]


def test_it_says_what_is_wrong_what_is_right_instead_and_the_nearest_clean_release():
    found = answer([*red_as_known("pmmmpp"), *track("pppppp", "opt", "eager")], "OPT", "v5.2")
    [place] = found["wrong"][0]["places"]
    assert (found["verdict"], found["releases"]) == ("wrong", ["5.2.0"])
    assert (place["path"], place["range"]) == ("sdpa", "5.1.0 to 5.2.0")
    assert (place["right_paths"], place["passes_in"]) == (["eager"], "5.3.0")
    assert found["nearest_clean"] == [{"family": "opt", "path": "sdpa", "release": "5.3.0"}]


def test_a_release_in_which_less_was_checked_is_not_clean():
    cells = [*red_as_known("ppmppp"), *track("p.p..p", check="generate")]
    assert answer(cells, "opt", "5.1.1")["nearest_clean"][0]["release"] == "5.0.0"


def test_a_path_whose_forward_pass_is_wrong_is_not_right_instead():
    eager = [*track("pppppp", "opt", "eager", "causal"), *track("mmmmmm", "opt", "eager")]
    found = answer([*red_as_known("mmmmmm", check="causal"), *eager], "opt", "5.0.0")
    assert found["wrong"][0]["places"][0]["right_paths"] == []


@pytest.mark.parametrize(
    ("letters", "release", "verdict", "words"),
    [
        ("pppppp", "5.1.0", "clean", "found no fault"),
        ("pmpppp", "5.1.0", "untraced", "1 untraced failure"),
        ("p.pppp", "5.1.0", "not-checked", "nearest release in which one ran is 5.1.1"),
        ("pnpppp", "5.1.0", "not-checked", "No check of opt ran"),
        ("pupppp", "5.1.0", "not-checked", "declines every check"),
        ("pppppp", "5.4.0", "not-checked", "5.4.0 was not checked"),
    ],
)
def test_only_checks_that_ran_and_passed_are_clean(letters, release, verdict, words):
    found = answer(track(letters), "opt", release)
    assert found["verdict"] == verdict
    assert words in found["summary"]


def test_a_clean_answer_names_the_checks_that_did_not_run():
    [gap] = answer(track("pppppp"), "opt", "5.1.0")["not_checked"]
    assert {"step", "generate", "tokenizer"} <= set(gap["checks"])
    assert "parity" not in gap["checks"]


@pytest.mark.parametrize(
    ("letters", "topic", "verdict"),
    [
        ("p....m", "breaks", "wrong"),
        ("m....p", "fixes", "clean"),
        ("m....m", "remains", "clean"),
        (".....m", "only_after", "untraced"),
        ("m.....", "only_before", "clean"),
    ],
)
def test_a_move_sorts_each_fault(letters, topic, verdict):
    cells = [*red_as_known(letters), *track("pppppp", check="forward")]
    found = answer(cells, "opt", "5.0.0", "latest")
    topics = ("breaks", "fixes", "remains", "only_after", "only_before", "changes")
    assert ([name for name in topics if found[name]], found["verdict"]) == ([topic], verdict)


@pytest.mark.parametrize(("letters", "changes"), [("1....2", 1), ("12...1", 0), ("x....1", 0)])
def test_a_move_changes_outputs_only_if_its_two_ends_differ(letters, changes):
    assert (
        len(answer(track(letters, check="forward"), "opt", "5.0.0", "5.10.0")["changes"]) == changes
    )


def test_outputs_that_change_and_change_back_are_suspect_and_a_lasting_change_is_not():
    cells = track("121133", check="forward")
    verdicts = [answer(cells, "opt", release)["verdict"] for release in RELEASES]
    assert verdicts == ["clean", "untraced", "clean", "clean", "clean", "clean"]


def test_a_cell_with_two_causes_counts_under_both():
    with planted(row("<5.2") + row(">=5.1,<5.3", "another reason")):
        cells = [
            *red_as_known("mmm..."),
            *track("...m..", known="another reason", known_by="compat"),
        ]
        ranges = {one["cause"]: one["places"][0]["range"] for one in answer(cells)["wrong"]}
    assert ranges == {"the reason": "5.0.0 to 5.1.1", "another reason": "5.1.0 to 5.2.0"}


def test_a_fault_of_shared_code_is_told_to_a_model_that_was_not_trained():
    in_trainer = red_as_known("pmpppp", "llama", check="step:accumulate")
    with planted(row("==5.1.0", check="step")):
        untrained = answer([*in_trainer, *track("pppppp")], "opt", "5.1.0")
        trained = answer([*in_trainer, *track("pppppp", check="step:accumulate")], "opt", "5.1.0")
    assert (untrained["verdict"], untrained["shared"][0]["cause"]) == ("wrong", "the reason")
    assert (trained["verdict"], trained["shared"]) == ("clean", [])


@given(st.text("pmeun.", min_size=6, max_size=6))
def test_a_range_holds_every_red_release_and_no_release_that_was_seen_to_be_right(letters):
    ledger = ledger_from(*red_as_known(letters.replace("e", "m")))
    for fault in (fault for model in ledger.models for one in model.rows for fault in one.faults):
        inside = set()
        for ends in (part.split(" to ") for part in fault.span.split(", ")):
            inside.update(range(RELEASES.index(ends[0]), RELEASES.index(ends[-1]) + 1))
        assert {at for at, letter in enumerate(letters) if letter in "me"} <= inside
        assert not {letters[at] for at in inside} & set("pu")
        assert fault.unchecked == sum(letters[at] in "n." for at in inside)


def test_the_text_fits_a_terminal_and_leads_with_the_answer():
    question = questions.ask(ledger_from(*red_as_known("pmmmpp")), "opt", ["5.1.0"])
    text = "\n".join(line.text for line in outline.as_text(defects.of_question(question), 80))
    assert text.startswith("The checks of opt found 1 known fault in transformers 5.1.0.")
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(("model", "release"), [("lama", "5.1.0"), ("opt", "five"), ("opt", "")])
def test_a_slip_is_bad_input(model, release):
    with pytest.raises(InputError):
        answer(track("pppppp"), model, release)
