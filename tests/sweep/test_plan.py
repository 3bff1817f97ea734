import json
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from compat.errors import InputError, UnavailableError
from compat.index import selection
from compat.index.selection import Release
from compat.matrix import loading as matrix
from compat.sweep import plan
from compat_harness.models.families import shipped_families
from tests.support.local_index import LocalIndex, write_wheel


@pytest.fixture(autouse=True)
def _releases(index):
    index.add("transformers", "4.9.0", "2023-01-01")
    index.add("transformers", "4.10.0", "2023-02-01")
    index.add("transformers", "4.10.1", "2023-03-01")
    index.add("transformers", "4.10.2", "2023-03-02", yanked=True)
    index.add("transformers", "5.0.0", "2023-06-01")
    index.add("transformers", "5.1.0rc1", "2023-07-01")
    index.add("accelerate", "0.1.0", "2022-12-01")
    index.add("accelerate", "0.2.0", "2023-03-01")
    index.add("accelerate", "0.3.0", "2023-05-01", yanked=True)
    index.add("accelerate", "0.4.0", "2023-06-02")


def planned(text):
    Path("compat.toml").write_text(text)
    return plan.make(matrix.load(None))


def pins(packages):
    return [" ".join(session.spec.pins.values()) for session in planned(f"[packages]\n{packages}")]


@pytest.mark.parametrize(
    ("packages", "expected"),
    [
        ("transformers = 'latest'", ["5.0.0"]),
        ("transformers = '>=4,<5'", ["4.9.0", "4.10.1"]),
        ("transformers = '4.10.*'", ["4.10.1"]),
        ("transformers = ['4.10.2', '5.1.0rc1']", ["4.10.2", "5.1.0rc1"]),
        ("transformers = ['5.0.0', 'latest', '>=5']", ["5.0.0"]),
        (
            "accelerate = 'contemporary'\ntransformers = '>=4'",
            ["0.1.0 4.9.0", "0.2.0 4.10.1", "0.2.0 5.0.0"],
        ),
        ("transformers = '4.9.0'\naccelerate = ['contemporary', '0.1.0']", ["4.9.0 0.1.0"]),
        (
            "a = ['1', '2']\nb = ['1', '2']\n[[exclude]]\npackages = { a = '<2', b = '2' }",
            ["1 1", "2 1", "2 2"],
        ),
    ],
)
def test_axes_become_exact_pins(packages, expected):
    assert pins(packages) == expected


def test_exact_pins_and_hub_ids_plan_offline(compat, index):
    Path("compat.toml").write_text(
        "families = ['org/model']\nattention = 'sdpa'\nchecks = ['golden', 'parity']\n"
        "[packages]\ntransformers = '4.9.0'"
    )
    result = compat("plan", "--json", HF_ENDPOINT=index.url)
    cell = {"family": "org/model", "attention": "sdpa", "dtype": "float32", "check": "parity"}
    assert index.requests == []
    assert json.loads(result.stdout) == {
        "schema": 1,
        "environments": [
            {"session": "transformers-4.9.0", "pins": {"transformers": "4.9.0"}, "cells": [cell]}
        ],
    }


def test_flash_attn_gets_a_16_bit_type_and_a_release():
    [session] = planned("families = 'llama'\nattention = ['eager', 'flash_attention_2']")
    assert session.spec.pins == {"flash-attn": "2.8.3"}
    assert {(case.attention, case.dtype) for case in session.cases} == {
        ("eager", "float32"),
        ("flash_attention_2", "float16"),
    }


def test_an_exclude_can_drop_some_cells_of_an_environment():
    [session] = planned("families = ['llama', 'falcon-alibi']\n[[exclude]]\nfamily = 'falcon*'")
    assert {case.family for case in session.cases} == {"llama"}


def test_a_plan_of_nothing_is_no_success(compat):
    Path("compat.toml").write_text("families = []")
    assert compat("run").returncode == 3


def test_a_range_with_no_release_is_bad_input():
    with pytest.raises(InputError, match=r'packages\.transformers: no release matches ">=9"'):
        pins("transformers = '>=9'")


def test_too_many_environments_are_refused():
    with pytest.raises(InputError, match="the limit is 5000"):
        pins("\n".join(f"p{n} = ['1', '2']" for n in range(40)))


def test_an_index_that_is_down_is_not_bad_input_and_leaks_no_token(index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("://", "://me:hunter2@"))
    index.failure = 503
    with pytest.raises(UnavailableError) as caught:
        pins("transformers = 'latest'")
    assert str(caught.value) == "cannot list the releases of transformers: HTTP 503"


def test_contemporary_never_guesses_without_dates(index):
    index.add("transformers", "6.0.0", day=None)
    with pytest.raises(UnavailableError, match="no upload dates"):
        pins("transformers = 'latest'\naccelerate = 'contemporary'")


@pytest.mark.parametrize(
    "setting", ["matrix", "uv.toml", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "extra"]
)
def test_a_mirror_is_honoured(setting, tmp_path, monkeypatch):
    with LocalIndex(tmp_path / "mirror") as mirror:
        mirror.add("transformers", "7.0.0")
        install = f"[install]\nindex = '{mirror.url}'" if setting == "matrix" else ""
        if setting == "uv.toml":
            Path("uv.toml").write_text(f"[[index]]\nurl = '{mirror.url}'\ndefault = true")
        elif setting != "matrix":
            monkeypatch.setenv("PIP_EXTRA_INDEX_URL" if setting == "extra" else setting, mirror.url)
        assert pins(f"transformers = 'latest'\n{install}") == ["7.0.0"]


def test_find_links_alone_can_serve(index, tmp_path, monkeypatch):
    write_wheel(tmp_path / "links", "torch", "2.1.0+cpu")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path / 'links'} {tmp_path / 'absent'}")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert pins("torch = 'latest'") == ["2.1.0"]
    assert index.requests == []


RELEASES = st.lists(
    st.builds(
        Release,
        st.from_regex(r"[1-2]\.[0-3]\.[0-3](rc1)?", fullmatch=True).map(Version),
        st.dates(date(2024, 1, 1), date(2024, 1, 9)),
        st.booleans(),
    )
)


@given(RELEASES)
def test_a_range_picks_exactly_the_newest_good_patch_of_each_minor(releases):
    good = [
        r.version for r in releases if not r.yanked and not r.version.pre and r.version.major > 1
    ]
    picked = [
        release.version for release in selection.newest_patches(SpecifierSet(">=2"), releases)
    ]
    assert picked == sorted({max(v for v in good if v.minor == one.minor) for one in good})


def model_folder(weights=None, **config):
    source = shipped_families()["llama"]
    Path("mdl").mkdir()
    Path("mdl/config.json").write_text(json.dumps({**source.config, **config}))
    whole = (source.folder / "model.safetensors").read_bytes()
    Path("mdl/model.safetensors").write_bytes(weights(whole) if weights else whole)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": lambda whole: whole[:-1]}, "cut short"),
        ({"weights": lambda whole: b"version git-lfs\noid sha256:0\n"}, "Git LFS pointer"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantised"),
    ],
)
def test_unusable_weights_are_bad_input_and_not_a_finding(changes, message):
    model_folder(**changes)
    with pytest.raises(InputError, match=message):
        planned("families = './mdl'")


def test_a_missing_shard_is_named():
    model_folder()
    Path("mdl/model.safetensors").rename("mdl/model-1.safetensors")
    shards = {"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}
    Path("mdl/model.safetensors.index.json").write_text(json.dumps(shards))
    with pytest.raises(InputError, match="has no model-2"):
        planned("families = './mdl'")


@pytest.mark.parametrize("spelling", ["mdl", "./mdl", "{}/mdl"])
def test_an_exclude_finds_a_folder_however_it_is_spelt(spelling, tmp_path):
    model_folder()
    exclude = f"[[exclude]]\nfamily = '{spelling.format(tmp_path)}'"
    [session] = planned(f"families = ['llama', '{tmp_path}/mdl']\n{exclude}")
    assert {case.family for case in session.cases} == {"llama"}
