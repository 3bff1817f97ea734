"""The shipped recipes are whole, and agree with the tables that name model types."""

import pytest

from compat.facts import model_support, tomllib
from compat_harness import checks
from compat_harness.models import recipes, tasks
from tests.support.real_stack import ROOT

WITH_RECIPE = [name for name, entry in recipes.index().items() if not entry.gap]


def test_every_type_of_every_release_has_a_recipe_or_a_reason():
    assert set(recipes.index()) == set(model_support.types()), "run tools/recipes.py"
    assert all(bool(entry.task) != bool(entry.gap) for entry in recipes.index().values())


def test_each_recipe_is_what_the_index_says():
    for name in WITH_RECIPE:
        recipe, entry = recipes.shipped_recipe(name), recipes.index()[name]
        assert (recipe.task, recipe.made_with) == (entry.task, entry.made_with), name
        assert recipe.tensors, name


def test_all_six_tasks_have_recipes():
    names = {tasks.with_key(recipes.index()[name].task).name for name in WITH_RECIPE}
    text_tasks = {"causal decoder", "text encoder", "encoder-decoder"}
    assert names == text_tasks | {"image", "audio", "image and text"}


@pytest.mark.parametrize("name", ["qwen2_5_vl", "mistral3", "llava_next"])
def test_the_two_examples_get_images_of_different_sizes(name):
    arguments = recipes.shipped_recipe(name).feed["arguments"]
    first, second = (arguments.get("image_grid_thw") or arguments["image_sizes"])["integers"]
    assert first != second


def test_a_recipe_keeps_each_kind_of_layer_and_tells_its_settings_apart():
    config = recipes.shipped_recipe("gemma3_text").config
    assert config["num_hidden_layers"] >= config["sliding_window_pattern"]
    assert config["sliding_window"] == 8
    bases = {config["rope_theta"], config["rope_local_base_freq"]}
    assert len(bases - {10_000, 1_000_000}) == 2


def test_in_16_bits_every_token_goes_to_every_expert():
    sparse = recipes.shipped_recipe("qwen3_moe")
    dense = recipes.with_every_expert(sparse)
    assert sparse.config["num_experts_per_tok"] < sparse.config["num_experts"]
    assert dense.config["num_experts_per_tok"] == dense.config["num_experts"]
    assert dense.tensors == sparse.tensors


def test_each_exemption_names_real_types_and_checks_and_gives_a_reason():
    table = (ROOT / "compat_harness/models/recipes/exemptions.toml").read_text(encoding="utf-8")
    for row in tomllib.loads(table)["exempt"]:
        assert set(row["types"]) <= set(WITH_RECIPE)
        assert set(row["checks"]) <= set(checks.check_names()) - {"forward"}
        assert row["reason"]
