"""The verdict on each attention path, for a direct call and for a model."""

import runpy

import pytest

from compat.facts import table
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
v100 sdpa_math torch==2.99.0 fp32 64 - forward unknown
sm_130 sdpa_math torch==2.10.0+cu130 fp32 64 - forward runs
sm_130 flashinfer flashinfer-python==0.7.8 bf16 128 - forward unknown
t4 flex_attention torch==2.14.1 fp16 64 - forward unknown
v100 xformers xformers==0.0.30 fp16 64 - forward runs
v100 xformers xformers==0.0.31 fp16 64 - forward unsupported
b200 sageattention sageattention==2.2.0 bf16 128 - forward unsupported
a100 sageattention sageattention==2.2.0 bf16 128 softcap forward wrong-output
"""


@pytest.mark.parametrize("row", CALLS.splitlines())
def test_the_verdict_on_a_direct_call(row):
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
def test_the_verdicts_on_a_model_in_transformers(row):
    gpu, transformers, flash, model, *statuses, path, dtype = row.split()
    diagnosed = ask(gpu, f"transformers=={transformers} flash-attn=={flash}", model)
    [answer] = diagnosed.answers
    main_paths = ("eager", "sdpa", "flash_attention_2")
    assert [answer.verdict(name).status for name in main_paths] == statuses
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


@pytest.mark.parametrize("build", ["4.54.0.dev0", "4.54.0rc1"])
@pytest.mark.parametrize("family", table("models")["families"])
def test_an_unreleased_build_gets_the_verdicts_of_its_release(build, family):
    def verdicts(transformers):
        [answer] = ask("a100", f"transformers=={transformers} flash-attn==2.8.3", family).answers
        return [
            (verdict.path, verdict.status, verdict.reason.replace(transformers, "VERSION"))
            for verdict in answer.verdicts
        ]

    assert verdicts(build) == verdicts("4.54.0")


@pytest.mark.parametrize(
    ("model", "is_measured"),
    [("mistral", True), ({"model_type": "mixtral", "sliding_window": 64}, False)],
)
def test_a_defect_is_called_known_only_where_it_was_measured(model, is_measured):
    [answer] = ask("a100", "transformers==4.55.4 flash-attn==2.8.3", model).answers
    verdict = answer.verdict("flash_attention_2")
    assert verdict.status == "wrong-output"
    assert "makes the window one token too wide" in verdict.reason
    assert ("known defect" in verdict.reason) is is_measured


def test_the_support_table_in_the_docs_is_current():
    script = runpy.run_path(str(ROOT / "tools/support_table.py"))
    assert script["PAGE"].read_text() == script["page"]()
