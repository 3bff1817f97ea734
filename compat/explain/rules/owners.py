"""Which library defines a class or function that a message names without its module."""

import re
from collections.abc import Iterator
from dataclasses import replace

from compat.explain.clues import Clue
from compat.explain.model import Diagnosis
from compat.explain.timeline import Library, Timeline
from compat.facts import table
from compat.history.model import Class
from compat.history.needs import Judge
from compat.history.resolve import Found
from compat.machine.packages import is_ml

# A name that starts so belongs to that library, whether or not the traceback shows it.
_PREFIXES = {
    "flash_attn": r"_?flash_attn|FlashAttn|(un)?pad_input",
    "accelerate": r"Accelerat|PartialState|DataLoaderConf|dispatch_model|\w+Plugin$",
    "peft": r"Lora|Peft|AdaLora|\w+_peft_|prepare_model_for",
    "trl": r"(SFT|DPO|PPO|GRPO|ORPO|KTO|Reward)(Trainer|Config)",
    "huggingface_hub": r"Hf(Api|Folder|FileSystem)|hf_hub|snapshot_download|InferenceClient",
}


def libraries(clue: Clue, name: str) -> list[Library]:
    """Those that may define it, the likeliest first."""
    tops = dict.fromkeys(
        [usual_home(name) or "", *(each.top for each in clue.callers), "transformers"]
    )
    return list(filter(None, (clue.libraries.get(top, clue.snapshot.packages) for top in tops)))


def usual_home(name: str) -> str | None:
    return next((top for top, pattern in _PREFIXES.items() if re.match(pattern, name)), None)


def locate(clue: Clue, name: str) -> tuple[Library, list[str]] | None:
    """The library, and the targets at which its releases have had the name."""
    candidates = libraries(clue, name)
    for search in (_public, _anywhere):
        for library in candidates:
            found = (search(library.at(version), name) for version in library.landmarks)
            if targets := list(dict.fromkeys(filter(None, found))):
                return library, targets
    return None


def _public(at: Judge, name: str) -> str | None:
    targets = (f"{top}:{name}" for top in sorted(at.archive.tops))
    return next((each for each in targets if isinstance(at.resolver.find(each), Found)), None)


def _anywhere(at: Judge, name: str) -> str | None:
    """A helper that several modules define is nobody's in particular."""
    modules = [m for m in at.archive.defining(name) if not re.search("dummy|modular_", m)]
    # The package's main interface comes before its variants.
    first = min(
        modules, key=lambda each: ("interface" not in each, each.count("."), len(each)), default=""
    )
    return f"{first}:{name}" if 0 < len(modules) < 5 else None


def found_class(at: Judge, targets: list[str]) -> Found | None:
    answers = map(at.resolver.find, targets)
    return next((a for a in answers if isinstance(a, Found) and isinstance(a.thing, Class)), None)


def likely_bases(name: str) -> Iterator[list[str]]:
    """For someone else's class: `LlavaLlamaForCausalLM` suggests `LlamaForCausalLM`."""
    cuts = [each.start() for each in re.finditer("[A-Z]", name)][1:]
    yield from ([f"transformers:{name[cut:]}"] for cut in cuts)
    yield from ([f"transformers:{name[:cut]}"] for cut in reversed(cuts))
    for pattern, bases in table("libraries")["bases"].items():
        if re.search(pattern, name):
            yield from ([f"transformers:{base}"] for base in bases)


def hedged(
    clue: Clue, library: Library, timeline: Timeline, name: str, diagnosis: Diagnosis
) -> Diagnosis | None:
    """Many projects have a `Trainer`. A one-word name is the library's only on some sign."""
    top = library.name.replace("-", "_")
    if not re.fullmatch("[A-Z][a-z]+", name) or any(is_ml(each.top) for each in clue.callers):
        return diagnosis
    if timeline.holds_there or (name == "Trainer" and clue.says(r"lightning|\bpl\.Trainer")):
        return None
    if clue.says(f"{top}|{library.name}|training_args"):
        return diagnosis
    cause = f"If this {name} is that of {library.name}: {diagnosis.cause}"
    return replace(diagnosis, cause=cause, confidence="low")
