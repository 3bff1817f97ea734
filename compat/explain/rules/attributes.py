"""Rules for an attribute that a class or an object lacks."""

import re
from functools import partial

from compat.explain.clues import Clue, Rule
from compat.explain.model import NOBODY, Diagnosis
from compat.explain.rules import drift, owners
from compat.explain.timeline import Library, Timeline, fails
from compat.history.needs import Judge
from compat.history.resolve import Found, classes

_BUILTIN_TYPES = {"NoneType", "Tensor", "Parameter", "Namespace", "Linear", "DataFrame"}


def _has(targets: list[str], name: str, at: Judge, *, instance: bool = True) -> bool:
    owner = owners.found_class(at, targets)
    if owner is None:
        return False
    # A class with __getattr__ serves the names that its module lists.
    served = (t for t, each in classes(at.resolver.lineage(owner)) if each.open and instance)
    return isinstance(at.resolver.attribute(owner, name, instance=instance), Found) or any(
        at.archive.mentions(each.partition(":")[0], f'"{name}"') for each in served
    )


def _missing_attribute(clue: Clue) -> Diagnosis | None:
    owner, name = clue.match["owner"] or clue.match["bare"], clue.match["name"]
    if owner in _BUILTIN_TYPES or not owner.lstrip("_")[:1].isupper():
        return None
    home = owners.locate(clue, owner)
    reader = (
        clue.libraries.get(clue.callers[0].top, clue.snapshot.packages) if clue.callers else None
    )
    # Remote code often has the name of a class that transformers took in later.
    is_foreign = not home or any(each.is_remote_code for each in clue.stack)
    if (
        name == "generate"
        and not is_foreign
        and re.fullmatch(r"(?!.*(For|Head|Trained)).*Model", owner)
    ):
        cause = f"{owner} has no language-model head, so it cannot generate in any release."
        return Diagnosis("no-head", NOBODY, "high", cause, "Load it with AutoModelForCausalLM.")
    if reader and is_foreign and (found := _newly_read(clue, reader, owner, name)):
        return found
    transformers = clue.libraries.get("transformers", clue.snapshot.packages)
    guesses = [(transformers, each) for each in owners.likely_bases(owner) if transformers]
    for library, targets in [home] if home else guesses:
        has = partial(_has, targets, name)
        if not home and not any(has(library.at(each)) for each in library.landmarks):
            continue
        if not (timeline := library.timeline(has)).varies:
            continue
        newest = library.at(library.newest)
        if (
            home
            and name.startswith("_")
            and (found := _before_it_was_taken_in(library, targets, timeline, name))
        ):
            return found
        if not home and has(newest) and not has(newest, instance=False):
            change = f"sets and reads {name} on each instance, and {owner} never gets it"
            remedy = f"have {owner} call super().__init__() and, if it is a model, self.post_init()"
            before = library.timeline(partial(fails, has))
            return drift.outgrown(clue, library, before, change, remedy, "medium")
        thing = f"{targets[0].partition(':')[2]}.{name}"
        found = drift.lacking(clue, library, timeline, thing, f"{targets[0]}.{name}")
        return owners.hedged(clue, library, timeline, owner, found)
    return None


def _before_it_was_taken_in(
    library: Library, targets: list[str], timeline: Timeline, name: str
) -> Diagnosis | None:
    """The name came with the class itself. So the class that ran was remote code of that name."""
    before, owner = timeline.nearest.before, targets[0].partition(":")[2]
    if not before or timeline.nearest.after or owners.found_class(library.at(before), targets):
        return None
    cause = (
        f"{library.name}'s own {owner}, from {timeline.nearest.since}, has {name}. So this one is "
        f"the model's remote code, and it is older than the {library.name} that reads {name}."
    )
    advice = f"Use the library's own class, or the {library.name} that the model's page names."
    advice += ' Or load with attn_implementation="eager".' * name.startswith("_supports_")
    return Diagnosis("remote-code-outdated", library.name, "medium", cause, advice)


def _newly_read(clue: Clue, library: Library, owner: str, name: str) -> Diagnosis | None:
    """The library reads an attribute of someone else's class. Since when does that code exist?"""
    reader = clue.callers[0]
    words = {name, *filter(str.isidentifier, [reader.function.rpartition(".")[2]])}
    timeline = library.timeline(
        lambda at: not all(at.archive.mentions(reader.module, w) for w in words)
    )
    if not timeline.varies or not timeline.nearest.after:
        return None
    change = (
        f"reads {name} in {reader.function or reader.module}, and {owner} does not have it there"
    )
    remedy = f"give {owner} that attribute"
    if "tied_weights" in name:
        remedy = f"have {owner}.__init__ end with self.post_init()"
    if re.match("_supports_(sdpa|flash|flex)", name):
        remedy = f'load with attn_implementation="eager", or {remedy}'
    return drift.outgrown(clue, library, timeline, change, remedy, "medium")


RULES = (
    Rule(
        r"(?:'(?P<owner>\w+)'(?: object)?|Error: (?P<bare>\w+)(?: object)?) "
        r"has no attribute '?(?P<name>\w+)",
        _missing_attribute,
    ),
)
