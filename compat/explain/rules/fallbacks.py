"""Judges an error that no rule knows by who was involved in it, and not by what it says."""

import re

from compat.advice.fix import Fix
from compat.explain.clues import Clue
from compat.explain.model import Diagnosis
from compat.explain.rules import callers, drift, fixes
from compat.explain.rules.callers import VersionFix
from compat.explain.timeline import Library
from compat.facts.ranges import written
from compat_harness.versions import admits

_MOST_PACKAGES = 3  # of a traceback, from the innermost frame out
# Python raises these when code meets an object of another shape than it was written for.
_SHAPE_ERROR = re.compile(
    r"AttributeError|TypeError|KeyError|ImportError|IndexError|ValueError: (too many|not enough)"
)
_SAVED_WITH = re.compile(r"transformers_version\W{1,5}(\d+\.\d+\.\d+)")


def diagnose_violated_requirement(clue: Clue) -> Diagnosis | None:
    """Diagnose two packages of a traceback, of which one declares that the other is wrong."""
    modules = {frame.import_name: frame.module for frame in clue.callers if frame.module}
    libraries = list(filter(None, map(clue.library, list(modules.values())[:_MOST_PACKAGES])))
    in_message = [name for name in clue.named_packages if name in clue.message.lower()]
    involved = list(dict.fromkeys([*(library.name for library in libraries), *in_message]))
    checked = []
    for holder in libraries:
        others = [name for name in involved if name != holder.name and clue.stated_version(name)]
        if not others or not holder.stated_text or not holder.stated:
            continue
        required = holder.requirements(holder.stated)
        for name in filter(required.__contains__, others):
            if not admits(required[name], clue.stated_version(name) or ""):
                return _blame_violation(clue, holder, name, written(required[name]))
            checked.append(f"{name} for {holder.name}")
    if checked:
        clue.trail.tried.append(f"The stated versions are as declared: {', '.join(checked)}.")
    return None


def _blame_violation(clue: Clue, holder: Library, package: str, wanted: str) -> Diagnosis:
    installed = clue.stated_version(package) or ""
    cause = (
        f"{holder.name} {holder.stated} declares that it needs {package}{wanted}, but {installed} "
        "is installed, and both take part in this error."
    )
    diagnosis = Diagnosis(
        "unmet-requirement", package, "medium", cause, fixes.move_into(package, wanted)
    )
    library = clue.library_named(package)
    if library is None:
        return diagnosis
    own = VersionFix(library, wanted, is_upgrade="<" not in wanted)
    other = callers.move_to_accept(holder, package, installed)
    return drift.with_alternative(diagnosis, own, other, is_violated=True)


def diagnose_remote_code(clue: Clue) -> Diagnosis | None:
    """Diagnose a model's own code that trips over transformers, or transformers over it."""
    innermost = clue.callers[:2]
    if not any(frame.is_remote_code for frame in innermost) or not _SHAPE_ERROR.match(clue.message):
        return None
    if any(frame.module and frame.import_name != "transformers" for frame in innermost):
        return None
    cause = (
        "The error is in the model's remote code, or where transformers meets it. Such code is "
        "written for one release of transformers, and this kind of error is typical of another."
    )
    saved_with = _SAVED_WITH.search(clue.log.flat)
    remedy = Fix(
        requirements=(f"transformers=={saved_with[1]}",) if saved_with else (),
        words=(
            "Use the release that `transformers_version` names in the model's config.json. If "
            "transformers has this model by now, drop trust_remote_code=True instead."
        ),
    )
    return Diagnosis("remote-code-outdated", "transformers", "medium", cause, remedy)
