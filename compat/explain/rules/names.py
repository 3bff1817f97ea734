"""Diagnoses a module, or a name in a module, that cannot be imported.

For a library whose release history can be read, the answer comes from a *timeline*: the *windows*
of releases that have the name. For compiled libraries such as torch, it comes from the table
`present_in` in `compat/facts/libraries.toml`. Two causes that have nothing to do with versions are
ruled out as well: a misspelling, and a file of the user's that hides the library.

A *clue* is the error's match in a log, with its traceback (`stack`). A *target* is a place in a
library, as "module:name", and its *symbol* is the same with dots only. A `judge` reads one release
without running it. A `Diagnosis` takes a code, the package to blame, a confidence, the cause and
the remedy.
"""

import re
import sys
from difflib import get_close_matches
from itertools import pairwise

from compat.doctor.fix import FORCE_REINSTALL, NO_DEPS, UPGRADE, Fix
from compat.explain.clues import OWN_CODE, Clue, Rule, caller_in_words
from compat.explain.distributions import distribution_of
from compat.explain.log.frames import Frame
from compat.explain.model import NOBODY, Diagnosis
from compat.explain.rules import drift, owners
from compat.explain.timeline import Library, Timeline
from compat.facts import table
from compat.history.model import Module, symbol_of
from compat.history.resolve import Missing
from compat.machine.packages import is_ml
from compat_harness.versions import within

_MISSPELLING_SIMILARITY = 0.93  # about one wrong letter in a long name
_DIGITS = re.compile(r"\d+")
_STANDARD_LIBRARY_FOLDER = re.compile(r"/lib(/python[\d.]+)?/", re.IGNORECASE)
# Python ends "cannot import name" with the module's file, in parentheses.
_FILE_IN_MESSAGE = re.compile(r"\(([^()]+\.py)\)")
_MESSAGE_TAIL = 400  # how many characters after the match may still belong to the message


def _diagnose_missing_name(clue: Clue) -> Diagnosis | None:
    """Diagnose the `name` that `module` lacks, or the module itself if no name was matched."""
    groups = clue.match.groupdict()
    module = groups.get("module") or "transformers"  # its message on tokenizers names no module
    name = groups.get("name") or ""
    import_name = module.partition(".")[0]
    target = f"{module}:{name}"

    shadowing = _diagnose_shadowed_stdlib(clue) or _diagnose_shadowed_library(clue, import_name)
    if shadowing:
        return shadowing
    library = clue.library(import_name)
    if library is None:
        missing = name or module.rpartition(".")[2]
        return diagnose_without_history(clue, import_name, missing, symbol_of(target))
    if module == import_name and not name:
        return None  # the library is simply not installed
    return _diagnose_from_history(clue, library, module, name)


def _diagnose_from_history(clue: Clue, library: Library, module: str, name: str) -> Diagnosis:
    """Diagnose by whether some releases have the name, or all of them, or none."""
    target = f"{module}:{name}"
    symbol = symbol_of(target)
    timeline = library.timeline(lambda judge: not isinstance(judge.resolver.find(target), Missing))
    if timeline.varies:  # some releases have it, and others do not
        return drift.diagnose_missing_symbol(clue, library, timeline, drift.Usage(symbol, target))
    if timeline.windows:  # all of them have it
        return _diagnose_damaged_install(library, timeline, symbol)
    correction = _suggest_correction(library, module, name)
    if correction:
        cause = f"None of the {library.name} releases that were sampled has {symbol}."
        return Diagnosis("misspelt", NOBODY, "medium", cause, Fix(words=correction))
    return _diagnose_unknown_symbol(library, symbol)


def _diagnose_damaged_install(library: Library, timeline: Timeline, symbol: str) -> Diagnosis:
    """Diagnose a name that failed to import, although every sampled release has it."""
    return Diagnosis(
        code="install-damaged",
        culprit=library.name,
        confidence="low",
        cause=(
            f"{library.name} has had {symbol} since {timeline.windows[0].first} or earlier. So the "
            "install is older than that, is damaged or mixed, or lacks a dependency that this name "
            "needs."
        ),
        remedy=Fix(
            requirements=(library.name,),
            arguments=(UPGRADE, FORCE_REINSTALL, NO_DEPS),
            words="Then restart Python. If it persists, look for an earlier error.",
        ),
    )


def _diagnose_unknown_symbol(library: Library, symbol: str) -> Diagnosis:
    """Diagnose a name that no sampled release has, and that is no misspelling of one."""
    return Diagnosis(
        code="symbol-unknown",
        culprit=library.name,
        confidence="low",
        cause=(
            f"None of the {library.name} releases that were sampled, up to {library.newest}, has "
            f"{symbol}. The code was written for a fork or an unreleased version, or the name is "
            "misspelt."
        ),
        remedy=Fix(words=f"Install the {library.name} that the project's own instructions name."),
    )


def _suggest_correction(library: Library, module: str, name: str) -> str | None:
    """Return advice if the name belongs to another library, or is nearly one that exists."""
    typical_library = owners.typical_library(name)
    if typical_library and typical_library != module.partition(".")[0]:
        return f"Import it from {typical_library}."

    written = name or module
    # With other digits it is no misspelling: it may be a model that is yet to be released.
    by_lower_case = {
        existing.lower(): existing
        for existing in _existing_names(library, module, name)
        if _DIGITS.findall(existing) == _DIGITS.findall(written)
    }
    closest = get_close_matches(written.lower(), by_lower_case, 1, _MISSPELLING_SIMILARITY)
    if closest and by_lower_case[closest[0]] != written:
        return f"Did you mean {by_lower_case[closest[0]]}?"
    return None


def _existing_names(library: Library, module: str, name: str) -> list[str]:
    """Return what the newest release offers: names if a name is missing, or else its modules."""
    archive = library.at(library.newest).archive
    if not name:
        return list(archive.modules)
    content = archive.module(module) if archive.has(module) else Module()
    # What the module defines, what it imports, and what any module of the release exports.
    return [*content.definitions, *content.references, *archive.exported]


def _diagnose_shadowed_stdlib(clue: Clue) -> Diagnosis | None:
    """Diagnose a project's file, such as `logging.py`, that was imported in place of Python's."""
    for importer, imported in pairwise(clue.stack):
        name = imported.path.removesuffix("/__init__.py").removesuffix(".py").rpartition("/")[2]
        if name not in sys.stdlib_module_names or not _is_users_file(imported):
            continue
        if re.search(rf"^ ?import {name}$", importer.code, re.MULTILINE):
            cause = f"The project's own {name} shadows Python's module, and makes imports circular."
            remedy = Fix(words=f"Rename the project's {name}.")
            return Diagnosis("shadowed", NOBODY, "high", cause, remedy)
    return None


def _is_users_file(frame: Frame) -> bool:
    return not frame.module and not _STANDARD_LIBRARY_FOLDER.search(frame.path)


def _diagnose_shadowed_library(clue: Clue, import_name: str) -> Diagnosis | None:
    """Diagnose a user's file, such as `transformers.py`, that comes first on the import path."""
    if not is_ml(distribution_of(import_name)):
        return None
    message = clue.log.flat[clue.match.start() : clue.match.end() + _MESSAGE_TAIL]
    message = message.replace("\\", "/")
    paths = [*(frame.path for frame in clue.stack), *_FILE_IN_MESSAGE.findall(message)]
    shows_the_file = any(
        re.search(rf"(?:^|/){import_name}\.py$", path) and "-packages/" not in path
        for path in paths
    )
    if not shows_the_file and f"'{import_name}' is not a package" not in message:
        return None
    cause = (
        f"A file of your own named {import_name}.py is imported in place of the {import_name} "
        "library."
    )
    return Diagnosis("shadowed", NOBODY, "high", cause, Fix(words=f"Rename your {import_name}.py."))


def diagnose_without_history(
    clue: Clue, import_name: str, name: str, description: str
) -> Diagnosis | None:
    """Diagnose a name that is missing from a package whose release history is not read.

    `name` is the key in the table `present_in`. `description` is how the diagnosis refers to it.
    """
    package = distribution_of(import_name)
    caller = caller_in_words(clue.caller_outside(import_name))
    present_in = table("libraries")["present_in"].get(import_name, {}).get(name)
    if present_in:
        return _diagnose_from_table(clue, package, present_in, description, caller)
    # In the user's own code it is as likely a slip of the pen.
    if not is_ml(package) or description == import_name or caller == OWN_CODE:
        return None
    return Diagnosis(
        code="symbol-missing",
        culprit=package,
        confidence="low",
        cause=(
            f"The installed {package} has no {description}: {caller} was written for another "
            "release."
        ),
        remedy=Fix(
            words=f"Install the {package} that {caller} requires, or upgrade both together."
        ),
    )


def _diagnose_from_table(
    clue: Clue, package: str, present_in: str, description: str, caller: str
) -> Diagnosis:
    """Diagnose a name that exists only in the range `present_in`, such as ">=2.3" or "<2"."""
    if present_in.startswith("<"):
        code, age, move_of_caller = "symbol-removed", "new", "upgrade"
    else:
        code, age, move_of_caller = "symbol-too-new", "old", "downgrade"

    cause = f"{description} exists only in {package}{present_in}, and {caller} uses it. "
    stated = clue.stated_version(package)
    if stated and within(stated, present_in):
        cause += drift.contradiction(package, stated)
    else:
        cause += f"The installed {package} is too {age}."

    advice = f"Or {move_of_caller} {caller} to a release that matches this {package}."
    if package == "triton":
        advice += " Each torch release pins its own triton."
    return Diagnosis(code, package, "high", cause, drift.move_into(package, present_in, advice))


RULES = (
    Rule(
        r"cannot import name '?(?P<name>\w+)'? from (?:partially initialized module )?"
        r"'?(?P<module>\w+(?:\.\w+)*)",
        _diagnose_missing_name,
    ),
    Rule(r"No module named '?(?P<module>\w+(?:\.\w+)+)", _diagnose_missing_name),
    Rule(
        r"module '?(?P<module>\w+(?:\.\w+)*)'? has no attribute '?(?P<name>\w+)",
        _diagnose_missing_name,
    ),
    Rule(
        r"Tokenizer class (?P<name>\w+) does not exist or is not currently", _diagnose_missing_name
    ),
)
