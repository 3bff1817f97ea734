"""Rules for a module, name or attribute that is not there."""

import re
import sys
from functools import partial
from itertools import pairwise

from compat.explain import drift, owners
from compat.explain.clues import Clue, Rule, distribution_of
from compat.explain.model import NOBODY, Diagnosis, install
from compat.explain.timeline import Library, Timeline, fails
from compat.facts import table
from compat.facts.versions import within
from compat.machine.packages import is_ml
from compat.symbols.model import Module, symbol_of
from compat.symbols.needs import Judge
from compat.symbols.resolve import Found, Missing, classes

_BUILTIN_TYPES = {"NoneType", "Tensor", "Parameter", "Namespace", "Linear", "DataFrame"}


def _missing_name(clue: Clue) -> Diagnosis | None:
    parts = clue.match.groupdict()
    module, name = parts.get("module") or "transformers", parts.get("name") or ""
    top, target = module.partition(".")[0], f"{module}:{name}"
    if shadow := _shadowed(clue, top):
        return shadow
    library = clue.libraries.get(top, clue.snapshot.packages)
    if library is None:
        return without_history(clue, top, name or module.rpartition(".")[2], symbol_of(target))
    if target == f"{top}:":
        return None
    timeline = library.timeline(lambda at: not isinstance(at.resolver.find(target), Missing))
    if timeline.varies:
        return drift.lacking(clue, library, timeline, symbol_of(target), target)
    newest = library.at(library.newest)
    spellings = newest.archive.module(module) if newest.archive.has(module) else Module()
    choices = [*spellings.definitions, *spellings.references, *newest.archive.exported]
    if not timeline.windows and (
        meant := next((c for c in choices if c.lower() == name.lower() and c != name), None)
    ):
        cause = f"The name is misspelt: {module} has no {name}."
        return Diagnosis("misspelt", NOBODY, "high", cause, f"Write {meant}.")
    return _not_a_matter_of_version(library, timeline, symbol_of(target))


def _not_a_matter_of_version(library: Library, timeline: Timeline, symbol: str) -> Diagnosis:
    name = library.name
    if timeline.windows:
        cause = (
            f"{name} has had {symbol} since {timeline.windows[0].first} or earlier. So the install "
            "is older than that, is damaged or mixed, or lacks a dependency that this name needs."
        )
        advice = "Then restart Python. If it persists, look for an earlier error."
        command = f"pip install --upgrade --force-reinstall --no-deps {name}"
        return Diagnosis("install-damaged", name, "low", cause, advice, command)
    cause = (
        f"None of the {name} releases that were sampled, up to {library.newest}, has {symbol}. "
        "The code was written for a fork or an unreleased version, or the name is misspelt."
    )
    advice = f"Install the {name} that the project's own instructions name."
    return Diagnosis("symbol-unknown", name, "low", cause, advice)


def _shadowed(clue: Clue, top: str) -> Diagnosis | None:
    """A file of the user's with the library's name comes first on the path."""
    for importer, frame in pairwise(clue.stack):
        name = frame.path.removesuffix("/__init__.py").removesuffix(".py").rpartition("/")[2]
        is_own = not frame.module and not re.search(r"(?i)/lib(/python[\d.]+)?/", frame.path)
        if (
            is_own
            and name in sys.stdlib_module_names
            and re.search(rf"(?m)^ ?import {name}$", importer.code)
        ):
            cause = f"The project's own {name} shadows Python's module, and makes imports circular."
            return Diagnosis("shadowed", NOBODY, "high", cause, f"Rename the project's {name}.")
    after = clue.log.flat[clue.match.start() : clue.match.end() + 400].replace("\\", "/")
    paths = [*(each.path for each in clue.stack), *re.findall(r"\(([^()]+\.py)\)", after)]
    own = [p for p in paths if re.search(rf"(?:^|/){top}\.py$", p) and "-packages/" not in p]
    is_library = is_ml(distribution_of(top))
    if not is_library or not (own or f"'{top}' is not a package" in after):
        return None
    cause = f"A file of your own named {top}.py is imported in place of the {top} library."
    return Diagnosis("shadowed", NOBODY, "high", cause, f"Rename your {top}.py.")


def without_history(clue: Clue, top: str, name: str, thing: str) -> Diagnosis | None:
    package, caller = distribution_of(top), clue.caller(besides=top)
    if wanted := table("libraries")["present_in"].get(top, {}).get(name):
        stated = clue.snapshot.packages.get(package)
        way = "new" if wanted.startswith("<") else "old"
        cause = f"{thing} exists only in {package}{wanted}, and {caller} uses it. "
        if stated and within(stated, wanted):
            cause += drift.contradiction(package, stated).strip()
        else:
            cause += f"The installed {package} is too {way}."
        verb = "upgrade" if way == "new" else "downgrade"
        advice = f"Or {verb} {caller} to a release that matches this {package}."
        advice += " Each torch release pins its own triton." * (top == "triton")
        code = "symbol-removed" if way == "new" else "symbol-too-new"
        return Diagnosis(code, package, "high", cause, advice, install(package + wanted))
    # In the user's own code it is as likely a slip of the pen.
    if not is_ml(package) or thing == top or caller == "the calling code":
        return None
    cause = f"The installed {package} has no {thing}: {caller} was written for another release."
    advice = f"Install the {package} that {caller} requires, or upgrade both together."
    return Diagnosis("symbol-missing", package, "low", cause, advice)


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
        return drift.lacking(clue, library, timeline, thing, f"{targets[0]}.{name}")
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
        r"cannot import name '?(?P<name>\w+)'? from (?:partially initialized module )?"
        r"'?(?P<module>\w+(?:\.\w+)*)",
        _missing_name,
    ),
    Rule(r"No module named '?(?P<module>\w+(?:\.\w+)+)", _missing_name),
    Rule(r"module '?(?P<module>\w+(?:\.\w+)*)'? has no attribute '?(?P<name>\w+)", _missing_name),
    Rule(r"Tokenizer class (?P<name>\w+) does not exist or is not currently", _missing_name),
    Rule(
        r"(?:'(?P<owner>\w+)'(?: object)?|Error: (?P<bare>\w+)(?: object)?) "
        r"has no attribute '?(?P<name>\w+)",
        _missing_attribute,
    ),
)
