"""Groups tell the truth about their runs, and clusters hold what looks like one cause."""

import gzip
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compat.errors import InputError
from compat_harness.known import Known
from tests.support.sample_history import RELEASES, grouped, track
from tools.history import groups
from tools.history import groups_text as text
from tools.history.groups import Kind


def runs_of(grouping):
    """Return each group's releases as their positions, such as "12"."""
    runs = (map(RELEASES.index, group.releases) for group in grouping.groups)
    return sorted("".join(map(str, run)) for run in runs)


def defect(releases, **keys):
    facts = {"source": "a file", "intended": keys.pop("intended", False)}
    return Known({"transformers": (releases,)}, reason=f"in {releases}", facts=facts, **keys)


@pytest.mark.parametrize(
    ("letters", "runs"),
    [
        ("pppppp", []),
        ("pmmppm", ["12", "5"]),
        ("pm.mpp", ["13"]),
        ("pmnmpp", ["13"]),
        ("pmumpp", ["1", "3"]),
        ("mmeepp", ["01", "23"]),
        ("mmMMpp", ["01", "23"]),
        ("111111", []),
        ("112211", ["23"]),
        ("112233", ["23", "45"]),
        ("121211", ["1", "3"]),
        ("11xx22", []),
        ("1e2222", ["1", "2345"]),
    ],
)
def test_a_run_ends_where_a_checked_release_shows_something_else(tmp_path, letters, runs):
    assert runs_of(grouped(tmp_path, track(letters, check="forward"))) == runs


@settings(max_examples=60)
@given(st.text("pmMeun.", min_size=6, max_size=6))
def test_each_red_cell_is_in_one_group_which_accounts_for_every_release_near_it(letters):
    with tempfile.TemporaryDirectory() as folder:
        found = grouped(Path(folder), track(letters)).groups
    letter_of = dict(zip(RELEASES, letters, strict=True))
    red = [release for release in RELEASES if letter_of[release] in "mMe"]
    assert sorted(release for group in found for release in group.releases) == sorted(red)
    for group in found:
        unchecked = [*group.start.unchecked, *group.unchecked, *group.end.unchecked]
        assert {letter_of[release] for release in unchecked} <= {"n", "."}
        assert len({letter_of[release] for release in group.releases}) == 1
        start = RELEASES.index(group.start.release) + 1 if group.start.release else 0
        stop = RELEASES.index(group.end.release) if group.end.release else None
        assert {*unchecked, *group.releases} == set(RELEASES[start:stop])


def test_a_release_that_lacks_the_type_is_neither_a_neighbour_nor_unchecked(tmp_path):
    [group] = grouped(tmp_path, track("u.mmmm", "bart")).groups
    assert (group.start.release, group.start.unchecked) == (None, ("5.1.0",))


def test_paths_share_a_group_only_if_their_runs_are_the_same(tmp_path):
    cells = [*track("pmmppp", attention="eager"), *track("pmmppp")]
    cells += track("pmpppp", attention="flash_attention_2", flash="2.8.3")
    found = {(group.paths, group.cells) for group in grouped(tmp_path, cells).groups}
    assert found == {(("eager", "sdpa"), 4), (("flash_attention_2 2.8.3",), 1)}


def test_a_run_goes_on_when_the_default_path_changes(tmp_path):
    cells = [*track("pmm...", attention="eager", check="loss"), *track("...mmp", check="loss")]
    grouping = grouped(tmp_path, cells)
    assert (runs_of(grouping), grouping.groups[0].paths) == (["1234"], ("eager", "sdpa"))


def test_each_end_points_to_the_files_of_the_model_the_check_and_the_traceback(tmp_path):
    traceback = 'File "site-packages/transformers/cache_utils.py", line 1'
    [raised] = grouped(tmp_path, track("ppeepp", check="step:plain", traceback=traceback)).groups
    assert raised.start.differences.own_files == ("models/opt/modeling_opt.py",)
    assert raised.end.differences.own_files == ()
    assert raised.end.differences.shared_files == ("cache_utils.py", "trainer.py")
    [silent] = grouped(tmp_path, track("ppmmpp", check="step:plain")).groups
    differences = silent.end.differences
    assert (differences.shared_files, differences.other_shared_files) == (("trainer.py",), 1)


def test_a_row_traces_only_the_releases_that_it_covers(tmp_path):
    found = grouped(tmp_path, track("pmmmmp"), [defect(">=5.1,<5.2", family=("type:opt",))]).groups
    traces = {group.releases[0]: group.trace and group.trace.reason for group in found}
    assert traces == {"5.1.0": "in >=5.1,<5.2", "5.2.0": None}
    for group in found:
        assert (text.UNTRACED in text.in_full([group])) is (group.trace is None)


@pytest.mark.parametrize(
    ("row", "is_traced"),
    [
        (defect(">=5.2", status=("changed",)), True),
        (defect("<5.2", status=("changed",)), True),
        (defect(">=5.2", status=("changed",), intended=True), True),
        (defect("<5.2", check=("parity",)), True),
        (defect(">=5.1", status=("changed",)), False),
        (defect("<5.2", check=("step",)), False),
        (defect(">=5.2", status=("changed",), family=("llama",)), False),
    ],
)
def test_a_change_is_traced_by_a_row_that_starts_or_ends_with_it(tmp_path, row, is_traced):
    [group] = grouped(tmp_path, track("111222", check="forward"), [row]).groups
    assert (group.kind, group.is_lasting, group.size) == (Kind.CHANGED, True, 0.5)
    assert (group.trace is not None) is is_traced


@pytest.mark.parametrize(
    ("other", "is_one_cluster"),
    [
        ("p.mmpp", True),  # it was not checked where the run starts
        ("uummpp", True),  # it gained the path during the run
        ("ppmmpp", False),
        ("pmmmmp", False),
        ("mmmmmm", False),
        ("peeepp", False),
    ],
)
def test_types_share_a_cluster_if_their_ends_can_be_the_same(tmp_path, other, is_one_cluster):
    clusters = grouped(tmp_path, [*track("pmmmpp"), *track(other, "gptj")]).clusters
    assert (len(clusters) == 1) is is_one_cluster


def test_the_names_and_sizes_in_a_message_do_not_part_a_cluster(tmp_path):
    messages = {
        "opt": "KeyError: OPTModel lacks decoder.layers.0.bias of shape [2, 16]",
        "gptj": "KeyError: GPTJForCausalLM lacks h.1.attn.bias, h.2.attn.bias of shape [4]",
        "llama": "IndexError: LlamaModel lacks layers.0.bias of shape [4]",
    }
    cells = [one for name, words in messages.items() for one in track("peeepp", name, detail=words)]
    clusters = grouped(tmp_path, cells).clusters
    assert [cluster.model_types for cluster in clusters] == [["gptj", "opt"], ["llama"]]


def test_silent_clusters_come_first_and_then_the_largest(tmp_path):
    cells = [
        one for name in ("opt", "gptj", "llama") for one in track("eeeeee", name, check="loss")
    ]
    cells += [*track("pmpppp"), *track("pmpppp", "gptj"), *track("mmmmmm", "llama")]
    clusters = grouped(tmp_path, cells).clusters
    found = [(cluster.first.kind, len(cluster.model_types)) for cluster in clusters]
    assert found == [(Kind.MISMATCH, 2), (Kind.MISMATCH, 1), (Kind.ERROR, 3)]


def test_a_sample_depends_on_its_seed_and_not_on_the_order_of_the_groups(tmp_path):
    found = grouped(tmp_path, [*track("memeMe"), *track("emeMem", "gptj")]).groups
    drawn = groups.sample(found, 4, seed=1)
    assert drawn == groups.sample(found[::-1], 4, seed=1) != groups.sample(found, 4, seed=2)
    assert len(set(groups.sample(found, 99, seed=1))) == len(found) == 12


def test_the_file_holds_the_groups_whole_and_a_damaged_one_is_named(tmp_path):
    grouping = grouped(tmp_path, track("1e2.11", check="forward"), [defect("<5.1")])
    groups.write(grouping, tmp_path)
    assert groups.read(tmp_path) == grouping
    (tmp_path / groups.FILE_NAME).write_bytes(gzip.compress(b"{}"))
    with pytest.raises(InputError, match=r"groups\.json\.gz: not a file of groups"):
        groups.read(tmp_path)
