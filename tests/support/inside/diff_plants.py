"""Records tiny models, replays them with one change planted at a time, and prints the findings.

A plant stands for what another release might do. Both sides run in this one process, which spares
the imports.
"""

import json
import shutil
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest import mock

import tokenizers
import torch
import transformers
from transformers.models.llama import modeling_llama

from compat_harness import diff
from compat_harness.diff import generating, processing
from compat_harness.diff.protocol import Channel, DiffJob, Sample

TEMPLATE = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}\n{% endfor %}"
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
Tokenizer = transformers.PreTrainedTokenizerFast
Llama = transformers.LlamaForCausalLM


def make_llama(folder):
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: id_ for id_, token in enumerate(["<pad>", "<s>", "</s>", *alphabet])}
    raw = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    raw.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    raw.decoder = tokenizers.decoders.ByteLevel()
    Tokenizer(
        tokenizer_object=raw, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=len(vocabulary),
        num_hidden_layers=2,
        max_position_embeddings=128,
        initializer_range=0.3,
        rope_theta=500.0,
        **SIZES,
    )
    Llama(config).save_pretrained(folder)


def make_speech_model(folder):
    Path("vocab.json").write_text(json.dumps({"<pad>": 0, "<unk>": 1, "|": 2, "a": 3}))
    parts = transformers.Wav2Vec2FeatureExtractor(), transformers.Wav2Vec2CTCTokenizer("vocab.json")
    transformers.Wav2Vec2Processor(*parts).save_pretrained(folder)
    convolution = {"conv_dim": [8], "conv_stride": [800], "conv_kernel": [800]}
    config = transformers.Wav2Vec2Config(vocab_size=6, num_hidden_layers=1, **convolution, **SIZES)
    transformers.Wav2Vec2ForCTC(config).save_pretrained(folder)


def make_olmo2(folder):
    """Write a model whose RoPE base is not the class's default, for a run of the whole command."""
    sizes = {"vocab_size": 64, "num_hidden_layers": 1, "eos_token_id": 2, **SIZES}
    config = transformers.Olmo2Config(rope_theta=500000.0, initializer_range=0.3, **sizes)
    transformers.Olmo2ForCausalLM(config).save_pretrained(folder)


def run(job):
    """Return each stage's finding, and the other events by their kind."""
    lines = []
    diff.run(job, Channel(lines.append))
    seen = {}
    for kind, content in (event.values() for event in json.loads(json.dumps(lines))):
        if kind == "finding":
            seen[content["stage"]] = content
        elif kind != "progress":
            seen.setdefault(kind, []).append(content)
    return seen


def replay(job, plant=None, **changes):
    with plant or nullcontext():
        return run(replace(job, replay=True, **changes))


def around(owner, name, wrapper):
    """Return a patch that calls `wrapper` with the original, and then its arguments."""
    original = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *args, **kw: wrapper(original, *args, **kw))


def with_default(owner, name, **defaults):
    return around(owner, name, lambda original, *args, **kw: original(*args, **{**defaults, **kw}))


@contextmanager
def edited(job, name, **keys):
    """Stand for a release that reads one of the model's JSON files in another way."""
    path = Path(job.folder, name)
    original = path.read_text()
    path.write_text(json.dumps({**json.loads(original), **keys}))
    yield
    path.write_text(original)


def scaled_mlp(factor, dtype=None):
    def forward(original, self, states):
        return original(self, states) * (factor if dtype in (None, states.dtype) else 1)

    return around(modeling_llama.LlamaMLP, "forward", forward)


def other_first_id(original, self, text=None, **options):
    encoded = original(self, text, **options)
    del encoded["token_type_ids"]
    if "\u4f60" in text:
        encoded["input_ids"][0] += 1
    return encoded


def wrong_cache():
    def update(original, self, keys, *rest):
        all_keys, all_values = original(self, keys, *rest)
        return all_keys, all_values.roll(1, 2) if keys.shape[2] == 1 else all_values

    return around(transformers.DynamicCache, "update", update)


def ignoring_padding(original, self, *args, attention_mask=None, **options):
    return original(self, *args, **options)


def failing(error):
    def forward(*args, **options):
        raise error

    return mock.patch.object(modeling_llama.LlamaMLP, "forward", forward)


@contextmanager
def new_default_path_that_ignores_padding():
    def attend(original, module, query, key, value, mask, **options):
        return original(module, query, key, value, mask[:1].expand_as(mask), **options)

    default = with_default(Llama, "from_pretrained", attn_implementation="eager")
    with default, around(modeling_llama, "eager_attention_forward", attend):
        yield


def renamed_input(original, *arguments):
    return {"sound": original(*arguments)["input_values"]}


@contextmanager
def model_and_processor_rename_an_input():
    def forward(original, self, sound, **options):
        return original(self, sound, **options)

    model = around(transformers.Wav2Vec2ForCTC, "forward", forward)
    with model, around(processing, "process", renamed_input):
        yield


def llama_plants(job):
    return {
        "nothing": None,
        "rounding": scaled_mlp(1 + 2e-7),
        "dtype": with_default(Llama, "from_pretrained", dtype=torch.bfloat16),
        "path": new_default_path_that_ignores_padding(),
        "penalty": edited(job, "generation_config.json", repetition_penalty=5.0),
        "keys": with_default(Tokenizer, "__call__", return_token_type_ids=False),
        "ids": around(Tokenizer, "__call__", other_first_id),
        "clean-up": with_default(Tokenizer, "decode", clean_up_tokenization_spaces=True),
        "template": around(Tokenizer, "apply_chat_template", lambda f, *a, **k: f(*a, **k) + " "),
        "mlp": scaled_mlp(1.01),
        "rope": edited(job, "config.json", rope_theta=10000.0),
        "padding": around(Llama, "forward", ignoring_padding),
        "cache": wrong_cache(),
        "crash": failing(RuntimeError("shapes do not match")),
        "memory": failing(MemoryError()),
    }


def search(*rows_of_scores, prompt=(1,)):
    """Return the greedy search that gets these scores, one row at each step."""
    watcher, tokens = generating._Watcher(), list(prompt)
    for scores in rows_of_scores:
        watcher(torch.tensor([tokens]), torch.tensor([scores]))
        tokens.append(scores.index(max(scores)))
    return generating.Generation([tokens], watcher.steps, sampled=False)


def searches():
    never = -float("inf")
    clear, first, second = [0.0, 1.0, 9.0], [5.00001, 5.0, 0.0], [5.0, 5.00001, 0.0]
    pairs = {
        "tie": (search(first, clear), search(second, [9.0, 0.0, 0.0])),
        "last tie": (search(clear, first), search(clear, second)),
        "prompt": (search(clear), search(clear, prompt=(2,))),
        "forced": (search([0.0, never, never], clear), search([never, 0.0, never], clear)),
        "stops": (search(first), search(first, clear)),
    }
    return {name: generating.difference(*pair) for name, pair in pairs.items()}


def main():
    torch.manual_seed(0)
    make_llama("llama")
    make_speech_model("speech")
    make_olmo2("olmo2")
    job = DiffJob("llama", "llama.pt", "old", has_tokenizer=True, has_processor=False)
    run(job)
    seen = {name: replay(job, plant) for name, plant in llama_plants(job).items()}

    replay(job, save_to="copy")
    copy = replace(job, folder="copy", reads_saved=True)
    seen["saved"] = replay(copy)
    seen["saved wrongly"] = replay(copy, edited(copy, "config.json", rms_norm_eps=0.1))

    own = replace(job, record="own.pt", samples=[Sample("line 1", text="Well , yes")])
    with with_default(Llama, "from_pretrained", dtype=torch.bfloat16):
        run(own)
        seen["16 bits"] = replay(own)
        seen["16 bits only"] = replay(own, scaled_mlp(1.5, torch.bfloat16))
    with edited(job, "tokenizer_config.json", tokenizer_class="Absent"):
        run(own)
    seen["no tokenizer"] = replay(own)
    Path("llama/chat_template.jinja").rename("template")
    run(own)
    Path("template").rename("llama/chat_template.jinja")
    seen["new template"] = replay(own)
    seen["image for text"] = run(replace(own, samples=[Sample("line 4", image="cat.png")]))

    speech = DiffJob("speech", "speech.pt", "old", has_tokenizer=True, has_processor=True)
    run(speech)
    seen["speech"] = replay(speech)
    louder = edited(speech, "preprocessor_config.json", do_normalize=False)
    seen["features"] = replay(speech, louder)
    seen["layout"] = replay(speech, model_and_processor_rename_an_input())

    shutil.copytree("llama", "remote")
    Path("remote/own.py").write_text(REMOTE_CODE)
    classes = {
        "AutoConfig": "own.Config",
        "AutoModel": "own.Own",
        "AutoModelForCausalLM": "own.Own",
    }
    remote = replace(own, folder="remote")
    with edited(remote, "config.json", model_type="own", architectures=["Own"], auto_map=classes):
        seen["remote"] = {**run(remote), "ran": Path("ran").exists()}
        trusted = replace(remote, trust_remote_code=True)
        run(trusted)
        seen["trusted"] = {**replay(trusted), "ran": Path("ran").exists()}
    print(json.dumps({**seen, "searches": searches()}))


REMOTE_CODE = """
import transformers
open("ran", "w").close()
class Config(transformers.LlamaConfig):
    model_type = "own"
class Own(transformers.LlamaForCausalLM):
    config_class = Config
"""

main()
