"""The verdicts, and the fixes and recommendations that follow from them."""

import re
import runpy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compat.facts import cuda, gpus, model_support, table, torch_builds
from compat.facts.attention import FEATURES, paths
from compat.report.text import doctor as doctor_text
from tests.support.asking import ask, codes
from tests.support.real_stack import ROOT

# GPU, path, release, dtype, head dim, features, direction, status. Model-labelled, from source.
CALLS = """\
t4 flash_attention_1 flash-attn==1.0.9 fp16 128 - forward runs
a100 flash_attention_1 flash-attn==1.0.9 fp16 256 - forward unsupported
t4 flash_attention_2 flash-attn==2.8.3 fp16 64 - forward unsupported
a100 flash_attention_2 flash-attn==2.8.3 fp32 128 - forward unsupported
rtx4090 flash_attention_2 flash-attn==2.5.4 bf16 256 - backward unsupported
rtx4090 flash_attention_2 flash-attn==2.6.2 bf16 224 - backward runs
a10 flash_attention_2 flash-attn==2.2.5 fp16 128 sliding_window forward unsupported
rtx4090 flash_attention_2 flash-attn==2.4.0.post1 fp16 128 alibi forward runs
a100 flash_attention_2 flash-attn==2.4.3.post1 fp16 128 paged_kv forward unsupported
a10 flash_attention_2 flash-attn==2.6.0.post1 bf16 256 softcap forward runs
a100 flash_attention_3 flash-attn-3==3.0.0b1 bf16 128 - forward runs
b200 flash_attention_3 flash-attn-3==3.0.0b1 bf16 128 - forward unsupported
a100 flash_attention_4 flash-attn-4==4.0.0b36 bf16 128 - backward unsupported
h100 flash_attention_4 flash-attn-4==4.0.0b36 bf16 160 - forward runs
rtx5090 sdpa_flash torch==2.14.1+cu130 bf16 128 - forward runs
rtx4090 sdpa_flash torch==2.14.1+cu130 bf16 256 - backward runs
v100 sdpa_efficient torch==2.14.1+cu130 fp16 128 - forward broken
a100 sdpa_efficient torch==2.14.1+cu130 bf16 128 gqa forward runs
rtx5090 sdpa_math torch==2.5.1+cu124 fp32 64 - forward broken
t4 flashinfer flashinfer-python==0.7.8 bf16 128 - forward unsupported
rtx4090 flash_attention_2 flash-attn==2.5.5 bf16 256 - backward runs
rtx4090 flash_attention_2 flash-attn==2.5.5 bf16 224 - backward unsupported
rtx4090 flash_attention_2 flash-attn==2.7.2.post1 bf16 256 dropout backward unsupported
rtx4090 flash_attention_2 flash-attn==2.8.3 bf16 256 dropout backward wrong-output
a100 flash_attention_2 flash-attn==2.8.3 bf16 256 dropout backward runs
a100 flash_attention_2 flash-attn==2.8.3 bf16 512 - forward unsupported
a100 flash_attention_2 flash-attn==2.8.3 bf16 100 - forward runs
a100 flash_attention_2 flash-attn==2.8.3 bf16 128 softcap,dropout forward unsupported
a100 flash_attention_2 flash-attn==2.6.1 bf16 128 softcap backward wrong-output
a100 flash_attention_2 flash-attn==2.4.0.post1 bf16 128 deterministic backward unsupported
a100 flash_attention_2 flash-attn==3.1 bf16 128 - forward unknown
a100 flash_attention_1 flash-attn==2.8.3 bf16 128 - forward missing
b200 flash_attention_2 flash-attn==2.7.2.post1 bf16 128 - forward unsupported
b300 flash_attention_2 flash-attn==2.7.3 bf16 128 - forward runs
thor flash_attention_2 flash-attn==2.8.3 bf16 128 - forward broken
t4 flash_attention_1 flash-attn==1.0.9 fp16 128 - backward unsupported
b200 flash_attention_4 flash-attn-4==4.0.0b36 bf16 160 - forward unsupported
a100 flash_attention_4 flash-attn-4==4.0.0b4 bf16 128 - forward unsupported
h100 flash_attention_4 flash-attn-4==4.0.0b43 bf16 64 sinks backward runs
t4 sdpa_flash torch==2.1.2 fp16 64 - forward runs
t4 sdpa_flash torch==2.2.0 fp16 64 - forward unsupported
a100 sdpa_flash torch==2.14.1 bf16 128 attn_mask forward unsupported
rtx4090 sdpa_flash torch==2.14.1 bf16 224 - backward unsupported
a100 sdpa_efficient torch==2.13.0 bf16 128 gqa forward unsupported
v100 sdpa_efficient torch==2.14.1+cu126 fp16 128 - forward runs
a100 sdpa_cudnn torch==2.14.1 bf16 256 - forward unsupported
h100 sdpa_cudnn torch==2.14.1 bf16 256 - forward runs
p40 sdpa_math torch==2.8.0 fp32 64 - forward broken
v100 sdpa_math torch==2.10.0 fp32 64 - forward runs
v100 sdpa_math torch==2.11.0+cu128 fp32 64 - forward broken
v100 sdpa_math torch==2.16.0 fp32 64 - forward unknown
sm_130 sdpa_math torch==2.10.0+cu130 fp32 64 - forward runs
sm_130 flashinfer flashinfer-python==0.7.8 bf16 128 - forward unknown
t4 flex_attention torch==2.14.1 fp16 64 - forward unknown
v100 xformers xformers==0.0.30 fp16 64 - forward runs
v100 xformers xformers==0.0.31 fp16 64 - forward unsupported
b200 sageattention sageattention==2.2.0 bf16 128 - forward unsupported
a100 sageattention sageattention==2.2.0 bf16 128 softcap forward wrong-output
"""


@pytest.mark.parametrize("row", CALLS.splitlines())
def test_a_direct_call(row):
    gpu, path, pin, dtype, head_dim, features, direction, status = row.split()
    diagnosed = ask(
        gpu, pin, None, dtype, int(head_dim), features.strip("-"), direction != "forward"
    )
    assert diagnosed.answers[0].verdict(path).status == status


# GPU, transformers, flash-attn, model; eager, sdpa, flash-attn 2; the recommendation.
MODELS = """\
t4 4.57.6 2.8.3 phi3 runs runs unsupported sdpa float16
t4 4.57.6 2.8.3 gemma2 runs wrong-output unsupported eager float16
t4 4.57.6 2.8.3 gemma3 runs runs unsupported sdpa float32
a100 4.57.6 2.8.3 llama runs runs runs flash_attention_2 bfloat16
a100 4.57.6 2.8.3 gemma2 runs wrong-output runs flash_attention_2 bfloat16
a100 4.57.6 2.5.8 gemma2 runs wrong-output wrong-output eager bfloat16
a100 4.52.4 2.5.8 gemma2 runs wrong-output unsupported eager bfloat16
a100 5.27.1 2.5.8 gemma2 runs unsupported unsupported eager bfloat16
a100 4.57.6 2.8.3 falcon-alibi wrong-output runs unsupported sdpa bfloat16
a100 5.27.1 2.8.3 falcon-alibi runs runs unsupported sdpa bfloat16
a100 4.57.6 2.8.3 bloom runs unsupported unsupported eager bfloat16
a100 4.57.6 2.8.3 gpt-oss runs unsupported wrong-output eager bfloat16
a100 4.55.4 2.8.3 mistral runs runs wrong-output sdpa bfloat16
a100 4.35.2 2.5.8 llama runs unsupported runs flash_attention_2 bfloat16
a100 5.27.1 2.3.0 llama runs runs unsupported sdpa bfloat16
"""


@pytest.mark.parametrize("row", MODELS.splitlines())
def test_a_model_through_transformers(row):
    gpu, transformers, flash, model, *statuses, path, dtype = row.split()
    diagnosed = ask(gpu, f"transformers=={transformers} flash-attn=={flash}", model)
    [answer] = diagnosed.answers
    assert [answer.verdict(p).status for p in ("eager", "sdpa", "flash_attention_2")] == statuses
    assert vars(answer.recommended) == {"attn_implementation": path, "dtype": dtype}
    assert diagnosed.install is None


def test_every_reason_for_a_refusal_is_given():
    verdict = (
        ask("t4", "flash-attn==2.2.5", "gemma2", "fp32").answers[0].verdict("flash_attention_2")
    )
    for part in ("7.5 is below 8.0", "only float16", "sliding window", "softcap"):
        assert part in verdict.reason


def test_a_window_defect_spares_a_checkpoint_with_no_window():
    config = {"model_type": "mistral", "sliding_window": None}
    assert ask("t4", "transformers==4.40.2", "mistral").answers[0].verdict("sdpa").status != "runs"
    assert ask("t4", "transformers==4.40.2", config).answers[0].verdict("sdpa").status == "runs"


def test_remote_code_is_not_vouched_for():
    config = {"model_type": "baichuan", "hidden_size": 4096, "auto_map": {"AutoConfig": "x.Y"}}
    diagnosed = ask("a100", "transformers==4.57.6 flash-attn==2.8.3", config)
    assert diagnosed.answers[0].verdict("flash_attention_2").status == "unknown"
    assert diagnosed.answers[0].recommended.attn_implementation == "eager"
    assert "model-needs-remote-code" in codes(diagnosed, "warning")


@pytest.mark.parametrize(
    ("transformers", "arguments"),
    [
        ("4.35.2", "use_flash_attention_2=True, torch_dtype=torch.bfloat16"),
        ("4.44.2", 'attn_implementation="flash_attention_2", torch_dtype=torch.bfloat16'),
        ("5.27.1", 'attn_implementation="flash_attention_2", dtype=torch.bfloat16'),
    ],
)
def test_arguments_are_spelt_for_the_release(transformers, arguments):
    assert (
        ask("a100", f"transformers=={transformers} flash-attn==2.8.3").answers[0].arguments
        == arguments
    )


UV = "pip install uv && uv pip install --torch-backend="
NEW, OLD = ("580.65.06", "13.0"), ("535.54.03", "12.2")


@pytest.mark.parametrize(
    ("gpu", "driver", "pins", "model", "errors", "install"),
    [
        ("a100", OLD, "torch==2.8.0", None, [], None),
        ("a100", OLD, "torch==2.14.1", None, ["driver-too-old"], f"{UV}cu126 torch==2.14.1+cu126"),
        (
            "a100",
            ("535.1", None),
            "torch==2.14.1",
            None,
            ["driver-too-old"],
            f"{UV}cu126 torch==2.14.1+cu126",
        ),
        (
            "a100",
            NEW,
            "torch==2.13.0+cpu",
            None,
            ["torch-cpu-only"],
            f"{UV}cu130 torch==2.13.0+cu130",
        ),
        (
            "v100 h100",
            NEW,
            "torch==2.11.0 torchvision==0.26.0",
            None,
            ["gpu-dropped"],
            f"{UV}cu126 torch==2.11.0+cu126 torchvision==0.26.0+cu126",
        ),
        ("rtx5090", NEW, "torch==2.5.1", None, ["gpu-too-new"], "pip install torch==2.14.1"),
        (
            "t4",
            NEW,
            "torch==2.4.0 torchvision==0.20.1",
            None,
            ["torchvision-skew"],
            'pip install torch==2.4.0 "torchvision==0.19.*"',
        ),
        ("t4", NEW, "torch==2.16.0 torchvision==0.29.2", None, [], None),
        (
            "t4",
            NEW,
            "torch==2.2.2 numpy==2.1",
            None,
            ["numpy-skew"],
            'pip install torch==2.2.2 "numpy<2"',
        ),
        (
            "t4",
            NEW,
            "torch==2.2.2 transformers==5.1.0",
            "llama",
            ["torch-too-old"],
            "pip install torch==2.2.2 transformers==5.0.0",
        ),
        (
            "t4",
            NEW,
            "torch==2.8.0 transformers==4.57.6 huggingface-hub==1.2",
            None,
            ["unmet-requirement"],
            'pip install torch==2.8.0 transformers==4.57.6 "huggingface-hub<1.0"',
        ),
        (
            "t4",
            NEW,
            "torch==2.8.0 transformers==4.36.2",
            "qwen2",
            ["model-unknown"],
            "pip install torch==2.8.0 transformers==4.37.2",
        ),
        (
            "t4",
            NEW,
            "torch==2.8.0 transformers==4.44.2",
            "gemma2",
            ["no-working-path"],
            "pip install torch==2.8.0 transformers==4.52.4",
        ),
        (
            "a100",
            NEW,
            "torch==2.7.1 flash-attn==2.7.4.post1+cu12torch2.6cxx11abiFALSE",
            None,
            ["extension-broken"],
            "pip uninstall -y flash-attn",
        ),
        (
            "t4",
            NEW,
            "torch==2.8.0 transformers==5.27.1",
            {"model_type": "novel"},
            ["model-unknown"],
            None,
        ),
    ],
)
def test_errors_and_the_one_command_that_mends_them(gpu, driver, pins, model, errors, install):
    diagnosed = ask(gpu, pins, model, driver=driver)
    assert (codes(diagnosed, "error"), diagnosed.install) == (errors, install)


@pytest.mark.parametrize(("train", "severity"), [(False, "warning"), (True, "error")])
def test_a_trainer_pair_is_an_error_only_for_training(train, severity):
    diagnosed = ask("a100", "transformers==4.36.2 accelerate==1.16.0", train=train)
    assert "transformers-accelerate" in codes(diagnosed, severity)


@pytest.mark.parametrize(
    ("torch", "warnings", "fix"),
    [
        ("2.8.0", [], "--no-build-isolation"),
        ("2.13.0", ["flash-attn-no-wheel"], "--no-build-isolation"),
        ("2.14.1", ["flash-attn-cannot-build"], 'use attn_implementation="sdpa"'),
    ],
)
def test_flash_attn_is_offered_only_where_it_can_be_had(torch, warnings, fix):
    assert codes(ask("a100", f"torch=={torch} flash-attn==2.8.3"), "warning") == warnings
    assert fix in ask("a100", f"torch=={torch}").answers[0].verdict("flash_attention_2").fix


@pytest.mark.parametrize(
    ("pins", "system"), [("torch==2.8.0+rocm6.4", "linux"), ("torch==2.8.0", "darwin")]
)
def test_other_accelerators_are_said_not_to_be_covered(pins, system):
    assert codes(ask("", pins, system=system), "warning") == ["accelerator-not-covered"]


def test_a_torch_newer_than_the_tables_is_not_kept_for_a_dropped_gpu():
    assert ask("v100", "torch==2.16.0").install == f"{UV}cu126 torch==2.14.1"


def test_plain_torch_on_windows_is_cpu_only():
    diagnosed = ask("rtx4090", "torch==2.8.0", system="windows", driver=NEW)
    assert diagnosed.install == f"{UV}cu128 torch==2.8.0+cu128"


def installed_by(command, torch):
    """The pins that hold after a command. An untagged pin of the present torch leaves it be."""
    pins = dict(re.findall(r"(torch|transformers)==([\w.+]+)", command))
    if backend := re.search(r"backend=(\w+)", command):
        pins["torch"] = f"{pins['torch'].partition('+')[0]}+{backend[1]}"
    elif torch.startswith(f"{pins.get('torch')}+"):
        del pins["torch"]
    return " ".join(map("==".join, pins.items()))


@settings(max_examples=120)
@given(
    gpu=st.sampled_from(sorted(table("gpus"))),
    torch=st.sampled_from([build.label for build in torch_builds.official_builds(None)]),
    transformers=st.sampled_from(model_support.releases()),
    flash=st.sampled_from(["", "flash-attn==1.0.9", "flash-attn==2.5.8", "flash-attn==2.8.3"]),
    model=st.sampled_from([None, *table("models")["families"]]),
    features=st.lists(st.sampled_from(FEATURES), max_size=2).map(" ".join),
    train=st.booleans(),
)
def test_the_advice_passes_our_own_rules(gpu, torch, transformers, flash, model, features, train):
    def asked(pins):
        return ask(gpu, pins, model, features=features, train=train)

    pins = f"torch=={torch} transformers=={transformers} {flash}"
    first = asked(pins)
    [answer] = first.answers
    assert [verdict.path for verdict in answer.verdicts] == list(paths())
    assert all(v.reason and (v.fix or v.status == "runs") for v in answer.verdicts)
    lines = doctor_text.brief(first)
    assert len(lines) < 24
    assert all(len(line) <= 80 or "pip " in line for line in lines)
    if answer.recommended:
        second = asked(f"{pins} {installed_by(first.install or '', torch)}")
        assert second.answers[0].verdict(answer.recommended.attn_implementation).status == "runs"
        assert (second.install, codes(second, "error")) == (None, [])


@pytest.mark.parametrize(
    ("kernel", "capability", "toolkit", "runs"),
    [
        ("sm_80", "8.9", "12.6", True),
        ("sm_86", "8.0", "12.6", False),
        ("sm_80", "9.0", "12.6", False),
        ("sm_80", "8.7", "12.6", False),
        ("sm_80", "8.7", "13.2", True),
        ("sm_100a", "10.3", "13.0", False),
        ("sm_100f", "10.3", "13.0", True),
        ("compute_80", "12.0", "12.6", True),
        ("compute_90a", "10.0", "12.8", False),
        ("sm_101", "11.0", "13.0", True),
    ],
)
def test_which_code_runs_on_which_gpu(kernel, capability, toolkit, runs):
    assert bool(cuda.kernel_for([kernel], capability, toolkit)) is runs


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("T4", "7.5"),
        ("sm_120", "12.0"),
        ("8.6", "8.6"),
        ("GeForce RTX 3090", "8.6"),
        ("Quadro RTX 5000", "7.5"),
        ("NVIDIA RTX 5000 Ada Generation", "8.9"),
        ("NVIDIA RTX A5000", "8.6"),
        ("rtx5060ti", "12.0"),
        ("NVIDIA A100-PCIE-40GB", "8.0"),
        ("Voodoo 2", None),
    ],
)
def test_gpu_names(name, capability):
    assert gpus.identify(name)[1] == capability


def test_the_support_table_in_the_docs_is_current():
    script = runpy.run_path(str(ROOT / "scripts/support_table.py"))
    assert script["PAGE"].read_text() == script["page"]()
