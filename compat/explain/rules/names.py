"""Rules for a module, or a name in one, that is not there."""

import re
import sys
from difflib import get_close_matches
from itertools import pairwise

from compat.explain.clues import Clue, Rule, distribution_of
from compat.explain.model import NOBODY, Diagnosis, install
from compat.explain.rules import drift, owners
from compat.explain.timeline import Library, Timeline
from compat.facts import table
from compat.history.model import Module, symbol_of
from compat.history.resolve import Missing
from compat.machine.packages import is_ml
from compat_harness.versions import within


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
    misspelt = None if timeline.windows else _misspelt(library, module, name)
    return misspelt or _not_a_matter_of_version(library, timeline, symbol_of(target))


def _misspelt(library: Library, module: str, name: str) -> Diagnosis | None:
    archive = library.at(library.newest).archive
    choices = archive.modules
    if name:
        content = archive.module(module) if archive.has(module) else Module()
        choices = [*content.definitions, *content.references, *archive.exported]
    # With other digits, it may be a model that is yet to be released.
    wanted = name or module
    alike = {c.lower(): c for c in choices if re.findall(r"\d+", c) == re.findall(r"\d+", wanted)}
    close = [alike[c] for c in get_close_matches(wanted.lower(), alike, 1, cutoff=0.93)]
    home = owners.usual_home(name)
    if home and home != module.partition(".")[0]:
        advice = f"Import it from {home}."
    elif close and close[0] != wanted:
        advice = f"Did you mean {close[0]}?"
    else:
        return None
    symbol = symbol_of(f"{module}:{name}")
    cause = f"None of the {library.name} releases that were sampled has {symbol}."
    return Diagnosis("misspelt", NOBODY, "medium", cause, advice)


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


RULES = (
    Rule(
        r"cannot import name '?(?P<name>\w+)'? from (?:partially initialized module )?"
        r"'?(?P<module>\w+(?:\.\w+)*)",
        _missing_name,
    ),
    Rule(r"No module named '?(?P<module>\w+(?:\.\w+)+)", _missing_name),
    Rule(r"module '?(?P<module>\w+(?:\.\w+)*)'? has no attribute '?(?P<name>\w+)", _missing_name),
    Rule(r"Tokenizer class (?P<name>\w+) does not exist or is not currently", _missing_name),
)
