"""Works out which library defines a class or a function that a message names.

Python says "'Trainer' object has no attribute ...", and leaves out the module. The rules for
attributes and calls ask here where such a name lives, before they read its history.

A *target* is a place in a library, written "module:Name". A `Judge` reads one release, and a
library's *landmarks* are a few releases spread over its history. A *clue* is the error's match in a
log, with its traceback. A *timeline* gives the releases in which the failing code would have
worked.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from compat.explain.clues import Clue
from compat.explain.model import Diagnosis
from compat.explain.timeline import Library, Timeline
from compat.facts import table
from compat.history.model import Class
from compat.history.needs import Judge
from compat.history.resolve import Found
from compat.machine.packages import is_ml

# A name that starts in one of these ways belongs to that library, whatever the traceback shows.
_TYPICAL_NAMES = {
    "flash_attn": r"_?flash_attn|FlashAttn|(un)?pad_input",
    "accelerate": r"Accelerat|PartialState|DataLoaderConf|dispatch_model|\w+Plugin$",
    "peft": r"Lora|Peft|AdaLora|\w+_peft_|prepare_model_for",
    "trl": r"(SFT|DPO|PPO|GRPO|ORPO|KTO|Reward)(Trainer|Config)",
    "huggingface_hub": r"Hf(Api|Folder|FileSystem)|hf_hub|snapshot_download|InferenceClient",
}
# transformers keeps placeholders and templates in such modules, and never runs them for real.
_STAND_IN_MODULE = re.compile("dummy|modular_")
# A helper that more modules define is nobody's in particular.
_MOST_DEFINING_MODULES = 4
_ONE_WORD_CLASS_NAME = re.compile("[A-Z][a-z]+")


@dataclass(frozen=True)
class Home:
    """A library, and the targets at which its releases have had one class or function."""

    library: Library
    targets: list[str]  # several, if the name moved between modules

    @property
    def name(self) -> str:
        """Return the name of the class or function."""
        return self.targets[0].partition(":")[2]

    def class_in(self, judge: Judge) -> Found | None:
        """Return the class as one release defines it, or None if that release has none."""
        for target in self.targets:
            answer = judge.resolver.find(target)
            if isinstance(answer, Found) and isinstance(answer.thing, Class):
                return answer
        return None


def typical_library(name: str) -> str | None:
    """Return the import name of the library that a name looks like, as "peft" for LoraConfig."""
    for import_name, pattern in _TYPICAL_NAMES.items():
        if re.match(pattern, name):
            return import_name
    return None


def locate(clue: Clue, name: str) -> Home | None:
    """Find the library that defines a name. One that exports it wins over one that hides it."""
    libraries = _likely_libraries(clue, name)
    for search in (_exported_target, _internal_target):
        for library in libraries:
            targets = _targets_in_landmarks(library, name, search)
            if targets:
                return Home(library, targets)
    return None


def _likely_libraries(clue: Clue, name: str) -> list[Library]:
    """Return the libraries that may define a name, the likeliest first."""
    in_traceback = [frame.import_name for frame in clue.callers]
    import_names = dict.fromkeys([typical_library(name) or "", *in_traceback, "transformers"])
    libraries = [clue.library(import_name) for import_name in import_names]
    return [library for library in libraries if library is not None]


def _targets_in_landmarks(
    library: Library, name: str, search: Callable[[Judge, str], str | None]
) -> list[str]:
    found = [search(library.at(version), name) for version in library.landmarks]
    return [target for target in dict.fromkeys(found) if target is not None]


def _exported_target(judge: Judge, name: str) -> str | None:
    """Return the target, if the name can be imported from the top of the package."""
    for import_name in sorted(judge.archive.tops):  # the release's top-level packages
        target = f"{import_name}:{name}"
        if isinstance(judge.resolver.find(target), Found):
            return target
    return None


def _internal_target(judge: Judge, name: str) -> str | None:
    """Return the target in the most central of the few modules that define the name."""
    defining = judge.archive.defining(name)
    modules = [module for module in defining if not _STAND_IN_MODULE.search(module)]
    if not modules or len(modules) > _MOST_DEFINING_MODULES:
        return None
    return f"{min(modules, key=_distance_from_centre)}:{name}"


def _distance_from_centre(module: str) -> tuple[bool, int, int]:
    """Return a sort key that puts a package's main interface first, then its shallow modules."""
    return ("interface" not in module, module.count("."), len(module))


def likely_bases(class_name: str) -> Iterator[str]:
    """Yield the targets in transformers that someone else's class may inherit from.

    They are guessed from the name: `LlavaLlamaForCausalLM` suggests `LlamaForCausalLM`. Many of
    the guesses will not exist.
    """
    word_starts = [capital.start() for capital in re.finditer("[A-Z]", class_name)][1:]
    guesses = [class_name[start:] for start in word_starts]
    guesses += [class_name[:start] for start in reversed(word_starts)]
    for pattern, bases in table("libraries")["bases"].items():
        if re.search(pattern, class_name):
            guesses += bases
    for guess in guesses:
        yield f"transformers:{guess}"


def hedge_if_ambiguous(
    diagnosis: Diagnosis, clue: Clue, library: Library, timeline: Timeline, class_name: str
) -> Diagnosis | None:
    """Weaken or drop a diagnosis if its class may be another project's of the same name.

    Many projects have a `Trainer`. So a one-word name is taken for the library's only if the
    traceback or the rest of the log points to that library.
    """
    is_distinctive = not _ONE_WORD_CLASS_NAME.fullmatch(class_name)
    if is_distinctive or any(is_ml(frame.import_name) for frame in clue.callers):
        return diagnosis
    is_lightning = class_name == "Trainer" and clue.log_mentions(r"lightning|\bpl\.Trainer")
    # If the code works in the version that the log states, the class must be another project's.
    if is_lightning or timeline.holds_in_stated:
        return None
    if clue.log_mentions(f"{library.import_name}|{library.name}|training_args"):
        return diagnosis
    cause = f"If this {class_name} is that of {library.name}: {diagnosis.cause}"
    return replace(diagnosis, cause=cause, confidence="low")
