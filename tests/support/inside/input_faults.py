"""Plants faults in tokenizers and processors, and prints which cells notice each one."""

import json
from contextlib import nullcontext
from pathlib import Path

import transformers
from planting import wrapped

from compat_harness import checks
from compat_harness.cells import Case
from compat_harness.models.families import TypeFamily, shipped_families
from compat_harness.runner import Runner

FAMILIES = {"mistral": shipped_families()["mistral"], "vit": TypeFamily("vit", "vit")}
Tokenizer = transformers.PreTrainedTokenizerBase
ImageProcessor = transformers.BaseImageProcessor


def tab_read_as_space(call, tokenizer, text=None, *rest, **options):
    if isinstance(text, str) and not tokenizer.added_tokens_encoder.get("flibbertigibbet"):
        text = text.replace("\t", " ")
    return call(tokenizer, text, *rest, **options)


def spaces_tidied(decode, tokenizer, *rest, **options):
    text = decode(tokenizer, *rest, **options)
    return text.replace(" .", ".") if isinstance(text, str) else text


def padding_side_not_saved(save, tokenizer, folder, **options):
    save(tokenizer, folder, **options)
    file = Path(folder, "tokenizer_config.json")
    other = "left" if tokenizer.padding_side == "right" else "right"
    file.write_text(json.dumps({**json.loads(file.read_text()), "padding_side": other}))


def stride_ignored(call, tokenizer, *rest, stride=0, **options):
    return call(tokenizer, *rest, **options)


def mask_shifted(apply, tokenizer, *rest, **options):
    made = apply(tokenizer, *rest, **options)
    made["assistant_masks"] = [[0, *mask[:-1]] for mask in made["assistant_masks"]]
    return made


def converted_without_merges(load, folder, **options):
    tokenizer = load(folder, **options)
    if not Path(folder, "tokenizer.json").exists():
        tokenizer.tokenize = list
    return tokenizer


def options_stick(call, processor, *rest, **options):
    if "do_normalize" in options:
        processor.do_normalize = options["do_normalize"]
    return call(processor, *rest, **options)


def mean_not_saved(to_dict, processor):
    return {name: value for name, value in to_dict(processor).items() if name != "image_mean"}


OF_TOKENIZERS = {
    "no fault in a tokenizer": nullcontext(),
    "a tab is read as a space": wrapped(Tokenizer, "__call__", tab_read_as_space),
    "decoding tidies spaces": wrapped(Tokenizer, "decode", spaces_tidied),
    "the padding side is not saved": wrapped(Tokenizer, "save_pretrained", padding_side_not_saved),
    "the stride is ignored": wrapped(Tokenizer, "__call__", stride_ignored),
    "the mask is shifted": wrapped(Tokenizer, "apply_chat_template", mask_shifted),
    "conversion loses the merges": wrapped(
        transformers.AutoTokenizer, "from_pretrained", converted_without_merges
    ),
}
OF_PROCESSORS = {
    "no fault in a processor": nullcontext(),
    "an option sticks": wrapped(ImageProcessor, "__call__", options_stick),
    "the mean is not saved": wrapped(ImageProcessor, "to_dict", mean_not_saved),
}


def not_passing(family, check, fault):
    runner = Runner(FAMILIES)
    with fault:
        outcomes = {
            name: runner.run(Case(family, "eager", "float32", name))
            for name in checks.expand([check])
        }
    return {name: outcome.status for name, outcome in outcomes.items() if outcome.status != "pass"}


report = {name: not_passing("mistral", "tokenizer", fault) for name, fault in OF_TOKENIZERS.items()}
for name, fault in OF_PROCESSORS.items():
    report[name] = not_passing("vit", "processor", fault)
print(json.dumps(report))
