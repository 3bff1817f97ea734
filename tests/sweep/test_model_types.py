"""Model types are swept on real releases, with no file written for any of them."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.real_stack import ROOT, read_results

pytestmark = pytest.mark.real

ONE_OF_EACH_TASK = {
    "opt": "generate",
    "roberta": "padding",
    "bart": "generate",
    "vit": "backward",
    "whisper": "generate",
    "qwen2_5_vl": "padding",
}
# The others find faults that this release's `Trainer` and `generate` have with every model.
CHECKS_OF_THE_MODEL = (
    "forward,golden,parity,generate,padding,packing,backward,offload,trainer,causal,loss,roundtrip"
)
# Each fault is in the part of a model that text alone never reaches.
PLANTED = """
import sys
if "compat_harness" in sys.orig_argv[-1]:
    import ctypes
    from transformers.models.bart import modeling_bart as bart
    from transformers.models.qwen2_5_vl import modeling_qwen2_5_vl as qwen
    from transformers.models.whisper import modeling_whisper as whisper

    tower = qwen.Qwen2_5_VisionTransformerPretrainedModel
    positions = tower.rot_pos_emb
    tower.rot_pos_emb = lambda self, grids: positions(self, grids[:, [0, 2, 1]])  # width for height
    hear = whisper.WhisperEncoder.forward
    whisper.WhisperEncoder.forward = lambda self, input_features, **k: hear(
        self, input_features.roll(1, -1), **k
    )
    bart.BartEncoder.forward = lambda *a, **k: ctypes.string_at(0)
"""
# Makes the harness forget a type, as if it had come out after the recipes were made.
UNLISTED = """
from compat_harness.models import recipes
del recipes.index()["olmo2"]
"""
SAVE_AS_REAL_WEIGHTS = """
import shutil, sys
from compat_harness.models.families import TypeFamily
for name in sys.argv[1:]:
    family = TypeFamily(name, name)
    shutil.copytree(family.folder, f"my-{name}")
"""


def statuses(folder="compat-results"):
    cells = read_results(folder)["cells"]
    return {(cell["family"], cell["attention"], cell["check"]): cell["status"] for cell in cells}


@pytest.fixture(scope="module")
def stock(compat, real_python, tmp_path_factory):
    """The folder with the results of those checks on one type of each task, and on a few more."""
    out = tmp_path_factory.mktemp("stock")
    names = ",".join([*ONE_OF_EACH_TASK, "doge", "type:not_invented", "rag"])
    options = ["--family", names, "--attention", "eager,sdpa", "--check", CHECKS_OF_THE_MODEL]
    compat("run", "--python", real_python, *options, "--out", out, cwd=out)
    return out


@pytest.mark.parametrize(("name", "telling_check"), ONE_OF_EACH_TASK.items())
def test_a_sound_type_of_each_task_passes(stock, name, telling_check):
    own = {key: status for key, status in statuses(stock).items() if key[0] == name}
    assert set(own.values()) <= {"pass", "unsupported"}
    assert own[name, "sdpa", "parity"] == own[name, "eager", telling_check] == "pass"


def test_doges_sdpa_is_red_and_its_eager_is_not(stock):
    assert statuses(stock)["doge", "sdpa", "parity"] == "mismatch"
    assert statuses(stock)["doge", "eager", "parity"] == "pass"


def test_a_type_that_the_release_lacks_is_unsupported_and_our_gap_is_not_red(stock):
    cells = read_results(stock)["cells"]
    assert {c["status"] for c in cells if c["family"] == "type:not_invented"} == {"unsupported"}
    gaps = [cell for cell in cells if cell["family"] == "rag"]
    assert {(cell["check"], cell["status"]) for cell in gaps} == {("forward", "not-run")}
    assert "retriever" in gaps[0]["detail"]


def test_a_fault_in_an_image_or_sound_tower_is_a_change_and_a_crash_spares_the_rest(
    compat, real_python, stock
):
    Path("planted").mkdir()
    Path("planted/sitecustomize.py").write_text(PLANTED)
    options = ["--family", "bart,qwen2_5_vl,whisper,opt", "--attention", "eager"]
    planted = {"PYTHONPATH": Path("planted").absolute()}
    compat("run", "--python", real_python, *options, "--check", "forward", **planted)
    answer = json.loads(compat("gate", stock, "compat-results", "--json").stdout)

    def families_in(key):
        return {cell["family"] for cause in answer[key] for cell in cause["cells"]}

    assert families_in("changed") == {"qwen2_5_vl", "whisper"}
    assert families_in("regressions") == {"bart"}


def test_a_folder_of_weights_of_each_task_is_recognised_and_fed(compat, real_python):
    command = [real_python, "-c", SAVE_AS_REAL_WEIGHTS, *ONE_OF_EACH_TASK]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT)}, check=True)
    folders = [f"./my-{name}" for name in ONE_OF_EACH_TASK]
    options = ["--family", ",".join(folders), "--attention", "sdpa", "--check", "forward,parity"]
    assert compat("run", "--python", real_python, *options).returncode == 0
    assert list(statuses().values()) == ["pass"] * 2 * len(folders)


def test_the_plugin_shrinks_an_unlisted_type_on_the_spot(real_python):
    Path("conftest.py").write_text(UNLISTED)
    Path("test_it.py").write_text(
        "def test_it(compat_model):\n"
        "    assert compat_model.config.model_type == 'olmo2'\n"
        "    assert compat_model.num_parameters() < 200_000\n"
    )
    options = ["--compat", "--compat-family=type:olmo2", "--compat-check=generate"]
    command = [real_python, "-m", "pytest", "-p", "compat_harness.plugin", *options]
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    assert (
        "4 passed" in subprocess.run(command, env=variables, capture_output=True, text=True).stdout
    )


def test_the_gate_sees_that_opt_changed_though_every_check_passes(compat):
    for release in ("4.51.3", "4.52.3"):
        pins = ["--with", f"transformers=={release}", "--with", "accelerate==1.7.0"]
        options = ["--family", "opt,gptj", "--attention", "eager", "--check", "forward,generate"]
        assert compat("run", *pins, *options, "--out", release).returncode == 0
    result = compat("gate", "4.51.3", "4.52.3", "--json")
    [cause] = json.loads(result.stdout)["changed"]
    assert (result.returncode, [cell["family"] for cell in cause["cells"]]) == (1, ["opt"])
