"""Diagnoses a `TypeError` about a call's arguments, which is one of three kinds of failure.

- Someone calls a library's function in a way that only some of its releases accept.
- A library calls someone's override or patch with an argument that it has newly added.
- The caller and the function are both outside the libraries, so no release is to blame.
"""

import re
from collections.abc import Callable
from functools import partial

from compat.advice.fix import Fix
from compat.explain.clues import Clue, Rule
from compat.explain.log.frames import Frame
from compat.explain.model import NOBODY, Confidence, Diagnosis
from compat.explain.questions import ReleaseQuestion, has_word
from compat.explain.rules import drift, names, owners, signatures
from compat.explain.rules.callers import VersionFix
from compat.explain.rules.owners import Home
from compat.explain.rules.signatures import RefusedCall
from compat.explain.timeline import Library, ReleaseAnswers
from compat.machine.packages import is_ml
from compat.wheels.model import Class
from compat.wheels.needs import Judge

# These are compiled, or have namesakes everywhere, so their keywords are looked up in a table.
_TORCH_CALLEES = re.compile(r"scaled_dot_product_attention|load_state_dict|ReduceLROnPlateau")
# The libraries that call into other people's subclasses and patches.
_OVERRIDDEN_LIBRARIES = ("transformers", "diffusers", "peft", "trl", "accelerate", "vllm")


def _diagnose_refused_call(clue: Clue) -> Diagnosis | None:
    call = RefusedCall.from_clue(clue)
    name = call.class_name or call.function
    if _TORCH_CALLEES.match(name):
        description = f"The keyword {call.keyword}"
        if diagnosis := names.diagnose_from_table(clue, "torch", call.keyword, description):
            return diagnosis

    if mixed := _diagnose_two_distributions(clue, call):
        return mixed
    is_identifiable = call.class_name or not call.has_commonplace_name
    home = owners.locate(clue, name) if is_identifiable else None
    if home is None:
        return _diagnose_override(clue, call) or _diagnose_fault_in_project(clue, call)
    if _is_probably_an_override(clue, call, home):
        return _diagnose_override(clue, call, home) or _diagnose_library_call(clue, call, home)
    return _diagnose_library_call(clue, call, home) or _diagnose_override(clue, call, home)


def _is_probably_an_override(clue: Clue, call: RefusedCall, home: Home) -> bool:
    """Say whether the method that refused is an override, though a library has its class's name."""
    if not call.is_method:
        return False
    # A library never refuses its own call, so that is remote code with the name of its class.
    caller = clue.innermost_caller
    is_called_by_its_library = caller is not None and caller.import_name == home.library.import_name
    # Other libraries' trainers, such as trl's, inherit from that of transformers.
    is_derived_trainer = home.library.name != "transformers" and call.class_name.endswith("Trainer")
    return is_called_by_its_library or is_derived_trainer


def _frames_in(clue: Clue, library: Library) -> list[Frame]:
    """Return the callers that belong to a library, the innermost first."""
    return [frame for frame in clue.callers if frame.import_name == library.import_name]


def _diagnose_library_call(clue: Clue, call: RefusedCall, home: Home) -> Diagnosis | None:
    """Diagnose a call to a library's own function that only some of its releases accept."""
    target = f"{home.targets[0]}.{call.function}" if call.is_method else home.targets[0]
    usage = drift.MissingApi(call.description, target, call.rejection)
    for question in _ways_to_accept(clue, call, home):
        timeline = home.library.timeline(question)
        if timeline.varies:
            diagnosis = drift.diagnose_missing_symbol(clue, home.library, timeline, usage)
            return owners.hedge_if_ambiguous(
                diagnosis, clue, home.library, timeline, call.class_name
            )
    clue.trail.tried.append(f"No release of {home.library.name} changed {call.description}.")
    return None


def _ways_to_accept(clue: Clue, call: RefusedCall, home: Home) -> list[ReleaseQuestion]:
    """Return the questions that may tell the releases apart, the most direct first."""
    questions: list[ReleaseQuestion] = []
    declares = _ask(signatures.declares, call, home.targets)
    # A `**kwargs` that swallows a keyword which no release names has not "added" it.
    if home.library.timeline(declares).windows:
        questions += [_ask(signatures.accepts, call, home.targets), declares]
    if call.keyword and not call.is_method:
        questions.append(_consumed_on_the_way(clue, call.keyword, home.library))
    return questions


def _ask(
    fits: Callable[[RefusedCall, list[str], Judge], bool], call: RefusedCall, targets: list[str]
) -> ReleaseQuestion:
    return ReleaseQuestion(partial(fits, call, targets), call.pattern)


def _consumed_on_the_way(clue: Clue, keyword: str, library: Library) -> ReleaseQuestion:
    """Return the question whether a release takes the keyword out before it reaches the callee.

    `from_pretrained` pops the keywords that it knows, and hands the rest to the constructor.
    """
    in_traceback = {frame.module for frame in _frames_in(clue, library)}
    modules = sorted(in_traceback) or ["transformers.modeling_utils"]
    return has_word(f'pop("{keyword}', *modules)


def _diagnose_override(
    clue: Clue, call: RefusedCall, namesake: Home | None = None
) -> Diagnosis | None:
    """Diagnose a call that a library makes, and that someone's override or patch refuses.

    `namesake` is a library's class or function with the same name as the one that refused.
    """
    calling_library = clue.library_of(clue.innermost_caller)
    # Whoever makes the call, the classes that get overridden are mostly those of transformers.
    for library in dict.fromkeys(filter(None, [calling_library, clue.library("transformers")])):
        if diagnosis := _diagnose_override_of(clue, call, library, namesake):
            return diagnosis
    return None


def _diagnose_override_of(
    clue: Clue, call: RefusedCall, library: Library, namesake: Home | None
) -> Diagnosis | None:
    caller = clue.innermost_caller
    frames = _frames_in(clue, library)
    library_made_the_call = caller in frames

    for targets in _likely_originals(library, call, frames, namesake):
        declares = _ask(signatures.declares, call, targets)
        if not library.holds_in_a_sample(declares):
            continue
        if call.is_constructor and not library_made_the_call:
            # The subclass inherits the parameter, or hands it on to its base.
            return _diagnose_library_call(clue, call, Home(library, targets))
        timeline = library.timeline(declares.negated())
        if timeline.has_ended:
            confidence: Confidence = "high" if frames else "medium"
            owners_move = _move_of_owner(call, library, namesake)
            return _blame_override(clue, call, library, timeline, confidence, owners_move)

    # A package that also defines the function is at odds with itself, whatever its release.
    is_foreign = clue.involves_remote_code or library.name in _OVERRIDDEN_LIBRARIES
    if library_made_the_call and namesake is None and is_foreign:
        return _diagnose_newly_passed_keyword(clue, call, library, frames[0])
    return None


def _move_of_owner(call: RefusedCall, library: Library, owner: Home | None) -> VersionFix | None:
    """Return the move to the releases in which the package with the override has caught up."""
    if owner is None or owner.library.name == library.name:
        return None
    windows = owner.library.timeline(_ask(signatures.accepts, call, owner.targets)).windows
    if not windows or windows[-1].before is None:
        return None
    return VersionFix(owner.library, windows[-1].specifier, is_upgrade=True)


def _likely_originals(
    library: Library, call: RefusedCall, frames: list[Frame], namesake: Home | None
) -> list[list[str]]:
    """Return the targets of each class whose method may be the overridden one, likeliest first."""
    originals = [namesake.targets] if namesake else []
    if library.name == "transformers":
        originals += [[target] for target in owners.likely_bases(call.class_name)]
    if frames and not call.has_commonplace_name:
        neighbours = _classes_with_method(library, frames[0].module, call.function)
        originals += [[target] for target in neighbours]
    return originals


def _classes_with_method(library: Library, module: str, method: str) -> list[str]:
    targets = []
    for version in library.samples:
        archive = library.at(version).archive
        if not archive.has(module):
            continue
        for name, definition in archive.module(module).definitions.items():
            if isinstance(definition, Class) and method in definition.members:
                targets.append(f"{module}:{name}")
    return list(dict.fromkeys(targets))


def _diagnose_newly_passed_keyword(
    clue: Clue, call: RefusedCall, library: Library, caller: Frame
) -> Diagnosis | None:
    """Date the change by when the calling module first mentions the keyword.

    This is the last resort, for when the overridden method cannot be found.
    """
    if not call.keyword:
        return None
    timeline = library.timeline(has_word(call.keyword, caller.module).negated())
    if not timeline.has_ended:
        return None
    return _blame_override(clue, call, library, timeline, "medium")


def _blame_override(
    clue: Clue,
    call: RefusedCall,
    library: Library,
    timeline: ReleaseAnswers,
    confidence: Confidence,
    owners_move: VersionFix | None = None,
) -> Diagnosis:
    if call.missing:
        change = f"no longer passes {call.missing} to {call.callee}, which requires it"
        code_edit = f"give {call.missing} a default"
    else:
        argument = call.keyword or "one more positional argument"
        change = (
            f"passes {argument} to {call.callee}, which overrides or replaces its own method and "
            "does not take that"
        )
        code_edit = f"add {call.keyword}=None to it" if call.keyword else "add that argument to it"
    return drift.diagnose_stale_override(
        clue,
        library,
        timeline,
        change=change,
        code_edit=code_edit,
        confidence=confidence,
        owners_move=owners_move,
    )


def _diagnose_two_distributions(clue: Clue, call: RefusedCall) -> Diagnosis | None:
    """Diagnose a package that refuses its own call, and that two distributions have written."""
    caller = clue.innermost_caller
    if caller is None or not caller.module:
        return None
    project = caller.distribution
    variants = {project, f"{project}-nightly", f"{project}-dev"}
    installed = tuple(name for name in clue.snapshot.packages if name in variants)
    if len(installed) < 2 or (call.keyword and _transformers_may_know(clue, call.keyword)):
        return None
    cause = (
        f"The fault lies inside {project}: it calls {call.description}, which does not fit. Two "
        f"distributions, {' and '.join(installed)}, both provide it and mix their files. Moving "
        "transformers will not help."
    )
    remedy = Fix(removals=installed, words="Then install only one.")
    return Diagnosis("downstream-fault", project, "high", cause, remedy)


def _diagnose_fault_in_project(clue: Clue, call: RefusedCall) -> Diagnosis | None:
    """Diagnose a project that passes its own function a keyword which transformers never had."""
    caller = clue.innermost_caller
    if caller is None or not call.keyword or is_ml(caller.distribution):
        return None
    if not _involves_ml_packages(clue) or _transformers_may_know(clue, call.keyword):
        return None

    project = caller.distribution
    cause = (
        f"The fault lies inside {project or 'the calling project'}: it passes {call.keyword} to "
        f"{call.callee}, which does not take it. transformers has neither that function nor "
        "that keyword, so moving transformers will not help."
    )
    if not project:
        return Diagnosis("downstream-fault", NOBODY, "low", cause, Fix(words="Mend the call."))
    remedy = Fix(words=f"Use another release of {project}, or report it there.")
    return Diagnosis("downstream-fault", project, "low", cause, remedy)


def _involves_ml_packages(clue: Clue) -> bool:
    in_traceback = [frame.import_name for frame in clue.stack]
    return any(is_ml(name) for name in [*clue.snapshot.packages, *in_traceback])


def _transformers_may_know(clue: Clue, keyword: str) -> bool:
    """Say whether the keyword occurs in the two likeliest releases of transformers."""
    transformers = clue.library("transformers")
    if transformers is None:
        return True
    releases = transformers.samples[:2]
    return any(transformers.at(version).archive.mentioning(keyword) for version in releases)


RULES = (Rule(signatures.REFUSED_CALL_PATTERN, _diagnose_refused_call),)
