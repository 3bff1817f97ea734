"""Each stage of `compat diff` finds the change that is planted in it, and no other stage does."""

import json

import pytest

from tests.support.real_stack import run_inside

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def seen(real_python, models):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(models)
        patch.setenv("HF_MODULES_CACHE", str(models / "modules"))
        return run_inside(real_python, "diff_plants.py")


def having(events, verdict):
    findings = [event for event in events.values() if isinstance(event, dict)]
    return {finding["stage"] for finding in findings if finding["verdict"] == verdict}


@pytest.mark.parametrize(
    ("plant", "stages"),
    [
        ("nothing", "defaults tokens decoded chat outputs generated"),
        ("rounding", "defaults tokens decoded chat outputs generated"),
        ("16 bits", "defaults tokens decoded chat outputs generated"),
        ("saved", "defaults tokens decoded chat outputs"),
        ("speech", "defaults tokens decoded processor outputs"),
    ],
)
def test_an_unchanged_model_is_the_same_in_every_stage_that_it_has(seen, plant, stages):
    assert having(seen[plant], "same") == set(stages.split())
    assert not having(seen[plant], "changed") | having(seen[plant], "not-run")


@pytest.mark.parametrize(
    ("plant", "stage", "words", "fix"),
    [
        ("dtype", "defaults", "float32 -> bfloat16, so logits moved", "dtype=torch.float32"),
        ("path", "defaults", "in a padded batch", "attn_implementation='sdpa'"),
        ("penalty", "defaults", "repetition_penalty 1.0 -> 5.0", "repetition_penalty=1.0"),
        ("keys", "tokens", "token_type_ids is no longer", "return_token_type_ids=True"),
        ("ids", "tokens", "other scripts: input_ids from position 0", None),
        ("clean-up", "decoded", "Well, I don't", "clean_up_tokenization_spaces=False"),
        ("template", "chat", "one turn", None),
        ("new template", "chat", "now finds a chat template", None),
        ("features", "processor", "input_values moved", None),
        ("layout", "processor", "input_values is no longer returned", None),
        ("mlp", "outputs", "the first module that differs is model.layers.0.mlp", None),
        ("rope", "outputs", "rope_theta 500.0 -> 10000.0", "rope_theta=500.0"),
        ("padding", "outputs", "a padded batch: logits moved", None),
        ("16 bits only", "outputs", "only in bfloat16", None),
        ("cache", "generated", "tokens from position", "use_cache=False"),
        ("saved wrongly", "outputs", "layers.0.input_layernorm", "rms_norm_eps=1e-06"),
    ],
)
def test_a_planted_change_is_reported_once_with_its_fix(seen, plant, stage, words, fix):
    finding = seen[plant][stage]
    assert having(seen[plant], "changed") == {stage}
    assert not having(seen[plant], "not-run")
    assert words in finding["detail"]
    assert [found["code"] for found in finding["fixes"]] == ([fix] if fix else [])


def test_a_crash_is_a_change_but_a_lack_of_memory_is_no_evidence(seen):
    assert "now fails: RuntimeError" in seen["crash"]["outputs"]["detail"]
    assert having(seen["memory"], "not-run") == {"outputs", "generated"}
    assert not having(seen["memory"], "changed")


def test_what_the_old_release_cannot_do_is_never_called_the_same(seen):
    assert having(seen["no tokenizer"], "same") == {"defaults"}
    assert having(seen["no tokenizer"], "not-applicable") == {"processor"}
    assert seen["nothing"]["tokens"]["left_out"] == ["a padded batch"]  # it has no pad token


def test_only_a_real_tie_excuses_other_tokens(seen):
    differing = {name for name, difference in seen["searches"].items() if difference}
    assert differing == {"prompt", "forced", "stops"}


def test_an_input_that_the_model_cannot_take_is_refused(seen):
    problem = 'line 4: has "image", but the model has no image processor'
    assert seen["image for text"]["bad-input"] == [problem]


def test_a_models_own_code_runs_only_with_the_flag(seen):
    assert not seen["remote"]["ran"]
    assert "pass --trust-remote-code" in seen["remote"]["bad-input"][0]
    assert seen["trusted"]["ran"]
    assert {"outputs", "generated"} <= having(seen["trusted"], "same")


@pytest.mark.usefixtures("seen")
def test_an_older_release_loses_the_rope_base_of_a_copy_that_5_2_saved(compat, models):
    result = compat("diff", models / "olmo2", "--from", "4.57.6", "--to", "5.2.0", "--json")
    answer = json.loads(result.stdout)
    stages = {stage["stage"]: stage for stage in answer["stages"]}
    assert (result.returncode, answer["changed"], answer["first_changed"]) == (1, True, None)
    assert [name for name in stages if stages[name]["changed"]] == ["saved"]
    assert stages["outputs"]["changed"] is stages["generated"]["changed"] is False
    assert stages["saved"]["fix"] == "rope_theta=500000.0"
    assert "transformers 5.2.0: generating" in result.stderr
