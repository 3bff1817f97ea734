"""What each kind of name in `families` selects."""

import json
import shutil
from pathlib import Path

import pytest

from compat.errors import InputError
from compat.matrix import loading
from compat.sweep import plan
from compat_harness.models import recipes
from compat_harness.models.families import shipped_families


def matrix_of(*names, transformers="4.57.6", more=""):
    pins = f'[packages]\ntorch = "2.13.0"\ntransformers = "{transformers}"\n'
    Path("compat.toml").write_text(f"families = {json.dumps(names)}\n{pins}{more}")
    return loading.load(None)


def types_of(*names):
    [session] = plan.make(matrix_of(*names))
    return {name: checkpoint.model_type for name, checkpoint in session.checkpoints.items()}


def test_a_released_name_stays_the_shipped_family_and_the_prefix_gives_the_type():
    assert types_of("gemma3", "type:gemma3", "OPT", "type:brand_new") == {
        "gemma3": None,
        "type:gemma3": "gemma3",
        "opt": "opt",
        "type:brand_new": "brand_new",
    }


def test_a_glob_selects_shipped_families_and_types():
    selected = types_of("gpt*")
    assert selected["gpt2"] is None
    assert selected["type:gpt2"] == "gpt2"
    assert selected["gptj"] == "gptj"
    assert "opt" not in selected


def test_all_is_every_shipped_family_and_every_type_that_is_a_model():
    selected = types_of("all")
    models = {name for name, entry in recipes.index().items() if entry.has_model}
    assert {name for name, model_type in selected.items() if not model_type} == {
        *shipped_families()
    }
    assert set(selected.values()) - {None} == models


def test_a_type_that_is_named_twice_runs_once():
    assert types_of("opt", "type:opt", "op?") == {"opt": "opt"}


def test_a_folder_of_the_user_comes_before_the_type_of_its_name():
    shutil.copytree(shipped_families()["llama"].folder, "opt")
    assert types_of("opt", "type:opt") == {"opt": None, "type:opt": "opt"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("qwen2_5vl", 'did you mean "qwen2_5_vl"'),
        ("zzz*", "matches no shipped family and no model type"),
        ("type:", "must name one model type"),
        ("type:../x", "must name one model type"),
    ],
)
def test_a_name_that_means_nothing_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        matrix_of(name)


def test_a_check_is_planned_only_where_it_has_a_meaning():
    [session] = plan.make(matrix_of("opt", "vit", "xlnet"))
    checks = {name: set() for name in session.checkpoints}
    for case in session.cases:
        checks[case.family].add(case.check)
    assert checks["vit"] == {"forward", "parity", "backward", "offload"}
    assert checks["opt"] == checks["vit"] | {"generate", "padding", "packing", "trainer"}
    assert "generate" not in checks["xlnet"]  # by a row of exemptions.toml


def test_an_exclusion_finds_a_type_under_either_spelling():
    [session] = plan.make(matrix_of("opt", "vit", more='[[exclude]]\nfamily = "type:opt"'))
    assert {case.family for case in session.cases} == {"vit"}


@pytest.mark.parametrize(("transformers", "is_warned"), [("4.57.6", False), ("9.0.0", True)])
def test_a_release_that_may_have_unlisted_types_is_pointed_out(transformers, is_warned):
    said = []
    plan.make(matrix_of("qwen*", transformers=transformers), say=said.append)
    assert any("type:NAME" in message for message in said) is is_warned
