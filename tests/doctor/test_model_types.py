"""`--model` takes any model type, and judges it by its class's default config."""

import json

import pytest

from compat.errors import InputError
from compat.machine import model_config


@pytest.mark.parametrize(
    ("name", "model_types", "head_dim", "feature"),
    [
        ("OPT", ("opt",), 64, None),
        ("type:gemma3", ("gemma3", "gemma3_text"), 256, "sliding_window"),
        ("qwen2_5_vl", ("qwen2_5_vl", "qwen2_5_vl_text"), 128, "gqa"),
        ("vaultgemma", ("vaultgemma",), 256, "softcap"),
        ("bart", ("bart",), 64, None),
        ("type:brand_new", ("brand_new",), None, None),
    ],
)
def test_a_type_stands_for_its_default_config(name, model_types, head_dim, feature):
    model = model_config.load(name)
    assert (model.model_types, model.head_dim) == (model_types, head_dim)
    assert feature is None or feature in model.features


def test_a_released_family_name_keeps_its_checkpoint():
    assert model_config.load("gemma3").name == "gemma3 (gemma-3-1b-it)"


def test_a_mistyped_type_gets_the_nearest():
    with pytest.raises(InputError, match='did you mean "qwen2_5_vl"'):
        model_config.load("qwen2_5vl")


def test_a_release_that_lacks_the_type_is_an_error(compat):
    what_if = ["--gpu", "a100", "--with", "transformers==4.44.2", "--model", "qwen2_5_vl"]
    result = compat("doctor", *what_if, "--json")
    [finding] = [one for one in json.loads(result.stdout)["findings"] if one["severity"] == "error"]
    assert "4.49 added it" in finding["message"]
