import json
import shutil
from pathlib import Path

import pytest

from compat.sweep import freeze
from compat_harness.models.families import GOLDENS, RECIPE, WEIGHTS, shipped_families
from tests.support.real_stack import read_results, run_inside

PLAIN = ("--attention", "eager,sdpa")
TRAITS = {
    "llama": [],
    "mistral": ["sliding_window"],
    "qwen2": [],
    "phi3": ["sliding_window"],
    "gemma2": ["sliding_window", "softcap"],
    "starcoder2": ["sliding_window"],
    "falcon": [],
    "falcon-alibi": ["alibi"],
    "bloom": ["alibi"],
    "gpt2": [],
    "gpt_neox": [],
    "mixtral": [],
    "qwen3": [],
    "gemma3": ["sliding_window"],
    "gpt-oss": ["sliding_window", "sinks"],
    "deepseek-v3": [],
    "phi": [],
    "mpt": ["alibi"],
    "bert": [],
    "t5": [],
    "llama3.1": [],
    "qwen2-yarn": [],
}


@pytest.fixture(scope="module")
def reference(real_python):
    return run_inside(real_python, "reference.py")


@pytest.mark.real
@pytest.mark.parametrize("name", TRAITS)
def test_goldens_equal_a_plain_torch_pass_that_shares_no_code_with_transformers(reference, name):
    assert reference[name]["logits"] < 1e-4
    assert reference[name]["gradients"] < 1e-4
    assert reference[name]["least_spread"] > 0.1
    assert reference[name]["traits"] == TRAITS[name]


@pytest.mark.parametrize("family", shipped_families().values(), ids=shipped_families())
def test_frozen_files_match_their_data_file_and_record_their_witnesses(family):
    recipe = freeze.read(family.folder)
    raw = (family.folder / GOLDENS).read_bytes()
    header = json.loads(raw[8 : 8 + int.from_bytes(raw[:8], "little")])
    recorded = json.loads(header["__metadata__"]["witnesses"])
    assert family.config == recipe.config
    assert {release: tuple(paths) for release, paths in recorded.items()} == recipe.witnesses


def new_family(like, **changes):
    folder = Path("mine")
    folder.mkdir()
    recipe = json.loads((shipped_families()[like].folder / RECIPE).read_text())
    (folder / RECIPE).write_text(json.dumps({**recipe, **changes}))
    return folder


@pytest.mark.real
def test_one_command_makes_a_family_that_can_be_swept(compat, real_python):
    folder = new_family("mistral", witnesses={"4.57.6": ["sdpa"], "4.44.2": ["eager"]})
    assert compat("freeze", folder).returncode == 0
    assert (folder / WEIGHTS).read_bytes() == (
        shipped_families()["mistral"].folder / WEIGHTS
    ).read_bytes()
    swept = compat(
        "run", "--python", real_python, *PLAIN, "--family", "./mine", "--check", "golden"
    )
    assert swept.returncode == 0
    assert [cell["status"] for cell in read_results()["cells"]] == ["pass", "pass"]


@pytest.mark.real
@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"witnesses": {"4.57.6": ["eager", "sdpa"], "4.44.2": ["eager"]}}, "sdpa disagrees"),
        ({"traits": {"nothing": {"initializer_range": 1.0}}}, "switching nothing off"),
    ],
)
def test_freezing_refuses_doubtful_goldens(compat, changes, complaint):
    folder = new_family("gemma2", **changes)
    result = compat("freeze", folder)
    assert result.returncode == 2
    assert complaint in result.stderr
    assert [path.name for path in folder.iterdir()] == [RECIPE]


@pytest.mark.real
def test_a_folder_of_weights_has_no_golden_cell_and_records_its_revision(compat, real_python):
    shutil.copytree(shipped_families()["gemma2"].folder, "w", ignore=lambda *_: [GOLDENS])
    result = compat(
        "run", "--python", real_python, *PLAIN, "--family", "./w", "--check", "golden,parity"
    )
    results = read_results()
    assert result.returncode == 1
    assert [(c["attention"], c["check"], c["status"]) for c in results["cells"]] == [
        ("eager", "parity", "pass"),
        ("sdpa", "parity", "mismatch"),
    ]
    assert results["environments"][0]["revisions"]["./w"].startswith("sha256:")


@pytest.mark.real
def test_a_failed_hub_download_is_not_run_and_spares_other_families(compat, real_python, index):
    result = compat(
        *(
            "run",
            "--python",
            real_python,
            *PLAIN,
            "--family",
            "some/model,llama",
            "--check",
            "forward",
        ),
        HF_ENDPOINT=index.url,
    )
    cells = read_results()["cells"]
    assert result.returncode == 3
    assert [cell["status"] for cell in cells] == ["not-run", "not-run", "pass", "pass"]
    assert "could not download some/model" in cells[0]["detail"]
    assert "127.0.0.1" not in json.dumps(cells)


def planned(compat, *arguments):
    plan = json.loads(compat("plan", "m.toml", "--json", *arguments).stdout)
    return {(cell["family"], cell["check"]) for cell in plan["environments"][0]["cells"]}


def test_a_check_that_has_no_meaning_for_a_family_is_left_out(compat):
    Path("m.toml").write_text('checks = ["generate", "packing", "padding"]')
    assert planned(compat, "--family", "bert,t5") == {
        ("bert", "padding"),
        ("t5", "padding"),
        ("t5", "generate"),
    }


def test_a_matrix_keeps_its_meaning_when_families_are_added(compat):
    Path("m.toml").write_text('checks = ["golden", "forward"]')
    assert len(planned(compat)) == 2 * 12
    shutil.copytree(shipped_families()["llama"].folder, "phi", ignore=lambda *_: [GOLDENS])
    assert planned(compat, "--family", "phi") == {("phi", "forward")}


PLANTED = """
import sys
if "compat_harness" in sys.orig_argv[-1]:
    from transformers.models.bert.modeling_bert import BertModel
    from transformers.models.t5.modeling_t5 import T5Attention
    unmasked, bias = BertModel.forward, T5Attention.compute_bias
    BertModel.forward = lambda *a, attention_mask=None, **k: unmasked(*a, **k)
    # A decoding step forgets its position.
    T5Attention.compute_bias = lambda *a, cache_position, **k: bias(
        *a, cache_position=cache_position - cache_position[0], **k
    )
"""


@pytest.mark.real
def test_the_checks_for_encoders_notice_a_planted_fault(compat, real_python):
    Path("planted").mkdir()
    Path("planted/sitecustomize.py").write_text(PLANTED)
    narrowed = ("--family", "bert,t5", "--attention", "eager", "--check", "golden,generate,padding")
    compat("run", "--python", real_python, *narrowed, PYTHONPATH=Path("planted").absolute())
    red = {
        (c["family"], c["check"]): c["status"]
        for c in read_results()["cells"]
        if c["status"] != "pass"
    }
    assert red == {("bert", "padding"): "mismatch", ("t5", "generate"): "mismatch"}
