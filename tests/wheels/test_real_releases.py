"""Real releases, held to what importing them showed."""

import json

import pytest

from compat.wheels.library import History
from compat.wheels.resolve import Found, Missing, NameResolver
from compat_harness.versions import within

pytestmark = pytest.mark.real
LLAMA = "transformers.models.llama.modeling_llama"
PRESENT = {
    "transformers.models.falcon.modeling_falcon:FalconModel._prepare_attn_mask": "<4.35",
    f"{LLAMA}:LlamaFlashAttention2": ">=4.34,<4.48",
    f"{LLAMA}:LlamaForCausalLM.named_parameters": "",
    "transformers.cache_utils:DynamicCache.get_max_length": [">=4.36,<4.49", ">=5.13"],
    "transformers:AdamW": "<4.50",
    "transformers:Qwen2ForCausalLM": ">=4.37",
    "transformers:PretrainedConfig": "",
    "transformers:PreTrainedModel.generate": "<4.52",
    "transformers.deepspeed:is_deepspeed_zero3_enabled": "<4.46",
    "transformers.modeling_utils:apply_chunking_to_forward": "<4.56",
    "transformers.tokenization_utils:PreTrainedTokenizer": "",
}


@pytest.mark.parametrize("version", ["4.34.1", "4.35.2", "4.49.0", "4.52.4", "5.4.0", "5.27.1"])
def test_symbols_are_where_imports_found_them(version):
    resolver = NameResolver(History("transformers").archive(version))
    found = {target: type(resolver.find(target)) for target in PRESENT}
    expected = {
        target: Found if within(version, releases) else Missing
        for target, releases in PRESENT.items()
    }
    assert found == expected


@pytest.mark.parametrize(
    ("package", "target", "absent", "present"),
    [
        ("huggingface-hub", "huggingface_hub:cached_download", "0.26.5", "0.25.2"),
        ("accelerate", "accelerate.utils.memory:clear_device_cache", "0.31.0", "0.32.1"),
        ("peft", "peft:prepare_model_for_int8_training", "0.10.0", "0.9.0"),
        ("flash-attn", "flash_attn:flash_attn_with_kvcache", "2.1.1", "2.3.6"),
    ],
)
def test_the_other_libraries_are_read(package, target, absent, present):
    kinds = [
        type(NameResolver(History(package).archive(version)).find(target))
        for version in (absent, present)
    ]
    assert kinds == [Missing, Found]


def test_a_removed_private_method_is_explained(compat):
    log = "AttributeError: type object 'FalconModel' has no attribute '_prepare_attn_mask'"
    [diagnosis] = json.loads(compat("explain", "--json", stdin=log).stdout)["diagnoses"]
    assert diagnosis["command"] == 'pip install "transformers<4.35"'
