"""Words the diagnosis of a library that changed, with two fixes: to move it, or its caller."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from compat.advice.fix import Fix
from compat.errors import UnavailableError
from compat.explain.clues import REMOTE_CODE, Clue, caller_in_words
from compat.explain.model import Confidence, Diagnosis
from compat.explain.reliance import Reliance
from compat.explain.rules import callers, fixes
from compat.explain.rules.callers import VersionFix
from compat.explain.timeline import Library, ReleaseAnswers
from compat.facts import table
from compat.facts.public_names import well_known
from compat.wheels import hints
from compat.wheels.model import Rejection, module_of, path_of
from compat_harness.versions import release

_MOST_OTHER_WINDOWS = 3


@dataclass(frozen=True)
class MissingApi:
    """Something that the failing code uses, and that the installed library lacks."""

    description: str  # as a diagnosis names it, such as "Trainer() with tokenizer"
    target: str  # where the library has it, as "module:Class.member"
    rejection: Rejection | None = None  # the refused argument, if the target itself exists

    @property
    def reliance(self) -> Reliance | None:
        """Return what a caller's source shows if it has this usage. A lack shows nothing."""
        module, path = module_of(self.target), path_of(self.target)
        package = module.partition(".")[0]
        if self.rejection:
            is_keyword = self.rejection.kind == "keyword"
            return Reliance(package, self.rejection.argument) if is_keyword else None
        if not path:
            parent, _, name = module.rpartition(".")
            return Reliance(package, name, parent)
        return Reliance(package, path.rpartition(".")[2], "" if "." in path else module)


def diagnose_stale_override(
    clue: Clue,
    library: Library,
    timeline: ReleaseAnswers,
    *,
    change: str,
    code_edit: str,
    confidence: Confidence,
    owners_move: VersionFix | None = None,
) -> Diagnosis:
    """Diagnose someone else's subclass or patch, which has fallen behind the library.

    `change` completes the sentence "From 4.46, transformers ...". `code_edit` completes "Or ...",
    and says how to mend the subclass instead of moving the library. `owners_move` leads to the
    releases of the subclass's package that have caught up.
    """
    window = timeline.nearest
    when = f"From {fixes.end_of(window)}" if window.after else f"Before {window.since}"
    cause = f"{when}, {library.name} {change}."
    if timeline.holds_in_stated:
        cause += f" {fixes.contradiction(library.name, timeline.stated)}"
        confidence = "medium"
    if owners_move:
        library_move = VersionFix(library, window.specifier, is_upgrade=window.after is None)
        diagnosis = Diagnosis("override-drift", library.name, confidence, cause, library_move.fix())
        return with_alternative(diagnosis, library_move, owners_move)
    owner = REMOTE_CODE if clue.involves_remote_code else "the package that has this class"
    advice = f"Or {code_edit}; a newer version of {owner} may do that already."
    remedy = fixes.move_into(library.name, window.specifier, advice)
    return Diagnosis("override-drift", library.name, confidence, cause, remedy)


def with_alternative(
    diagnosis: Diagnosis,
    library_move: VersionFix,
    other: VersionFix | None,
    *,
    is_violated: bool = False,
) -> Diagnosis:
    """Add the move of the other side to a diagnosis whose remedy is the library's move."""
    if other is None:
        return diagnosis
    # A bare upgrade is only a hope, so it never comes first.
    if not other.specifier or callers.is_library_move_smaller(
        library_move, other, is_violated=is_violated
    ):
        return replace(diagnosis, alternative=other.fix())
    return replace(diagnosis, remedy=other.fix(), alternative=diagnosis.remedy)


def diagnose_missing_symbol(
    clue: Clue, library: Library, timeline: ReleaseAnswers, usage: MissingApi
) -> Diagnosis:
    """Diagnose code that uses a name or a keyword which only some releases of a library have."""
    frame = clue.caller_outside(library.import_name)
    caller = caller_in_words(frame)
    is_removed = _is_removed(timeline)
    history = callers.examine_caller(clue, frame, library, usage.reliance, newer=is_removed)
    specifier = callers.fitting_range(library, timeline, history.declared)
    library_move = VersionFix(library, specifier, is_upgrade=not is_removed)
    advice = _advice(library, timeline, usage, caller)
    remedy = library_move.fix(advice)
    if _is_on_either_side(timeline):  # so it is not known which way the move goes
        remedy = replace(remedy, words=advice)

    kind = "keyword" if usage.rejection else "symbol"
    diagnosis = Diagnosis(
        code=f"{kind}-removed" if is_removed else f"{kind}-too-new",
        culprit=library.name,
        confidence="high" if _is_borne_out(timeline, history) else "medium",
        cause=" ".join([*_cause(library, timeline, usage, caller), *history.sentences]),
        remedy=remedy,
    )
    if not is_removed and re.search(r"\._\w+$", path_of(usage.target)):
        # Earlier releases may have set a private attribute from outside its class.
        diagnosis = replace(diagnosis, confidence="medium")
    if timeline.unread:
        clue.trail.note(
            f"Not read: {timeline.unread} of the releases of {library.name}. Each is taken to be "
            "like its neighbours."
        )
    if history.move and not is_removed and _doctor_would_move(caller, keeping=library.name):
        first, second = history.move.fix(), diagnosis.remedy
        return replace(diagnosis, culprit=caller, remedy=first, alternative=second)
    return with_alternative(diagnosis, library_move, history.move, is_violated=history.is_violated)


def diagnose_from_caller(clue: Clue, library: Library, usage: MissingApi) -> Diagnosis | None:
    """Diagnose a name that the library's source says nothing of, and that its caller gave up."""
    frame = clue.caller_outside(library.import_name)
    history = callers.examine_caller(clue, frame, library, usage.reliance, newer=True)
    if history.move is None or not history.move.specifier:
        return None
    cause = f"The installed {library.name} lacks {usage.description}. {' '.join(history.sentences)}"
    going_back = Fix(words=f"Go back to the {library.name} of that time.")
    return Diagnosis(
        "symbol-removed", library.name, "medium", cause, history.move.fix(), going_back
    )


def _is_borne_out(timeline: ReleaseAnswers, history: callers.CallerHistory) -> bool:
    """Say whether the stated version, or else the release history alone, leaves one reading."""
    if timeline.stated:
        return not timeline.holds_in_stated
    is_only_added = len(timeline.windows) == 1 and timeline.nearest.after is None
    return is_only_added or (bool(history.sentences) and not _is_on_either_side(timeline))


def _is_on_either_side(timeline: ReleaseAnswers) -> bool:
    """Say whether nothing shows if the installed release is too old or too new."""
    window = timeline.nearest
    return not timeline.stated and bool(window.before and window.after)


def _is_removed(timeline: ReleaseAnswers) -> bool:
    """Say whether the installed release is too new for the symbol, rather than too old."""
    window = timeline.nearest
    installed = None if timeline.holds_in_stated else timeline.stated
    if installed and release(installed) <= release(window.first) and window.before:
        return False
    return window.after is not None


def _cause(library: Library, timeline: ReleaseAnswers, usage: MissingApi, caller: str) -> list[str]:
    # A distribution's name keeps its case at the start of a sentence.
    subject = caller.capitalize() if caller.startswith("the ") else caller
    sentences = [f"{subject} uses {usage.description}, which {library.name} {_change(timeline)}."]
    nearest = timeline.nearest
    others = [fixes.in_words(window) for window in timeline.windows if window != nearest]
    if others:
        sentences.append(f"It is also there {' and '.join(others[-_MOST_OTHER_WINDOWS:])}.")

    if timeline.holds_in_stated:
        sentences.append(fixes.contradiction(library.name, timeline.stated))
    elif _is_on_either_side(timeline):
        sentences.append("The installed release is older or newer than those.")
    else:
        age = "new" if _is_removed(timeline) else "old"
        sentences.append(f"The installed {timeline.stated or 'release'} is too {age}.")
    return sentences


def _change(timeline: ReleaseAnswers) -> str:
    """Say what the library did to the symbol, as in "removed in 4.46"."""
    window = timeline.nearest
    if not _is_removed(timeline):
        return f"added only in {window.since}"
    if _is_on_either_side(timeline):
        return f"added in {window.since} and removed in {fixes.end_of(window)}"
    removal = f"removed in {fixes.end_of(window)}"
    return f"{removal} (it is there {fixes.in_words(window)})" if window.before else removal


def _advice(library: Library, timeline: ReleaseAnswers, usage: MissingApi, caller: str) -> str:
    """Say what else to know of moving the library, and what took a removed symbol's place."""
    if library.import_name == "triton":
        return "Each torch release pins its own triton."
    first_without = timeline.nearest.after
    # A user will not edit a well-known library's code.
    if first_without is None or not _is_removed(timeline) or caller in well_known():
        return ""
    with suppress(UnavailableError):
        archive = library.at(first_without).archive
        if successor := hints.successor(archive, usage.target, usage.rejection):
            return f"Or change the code: {successor}."
    return ""


def _doctor_would_move(caller: str, *, keeping: str) -> bool:
    """Say whether the table of broken pairs settles a clash of the two by moving the caller."""
    return any(
        # A row names the clashing packages in `when`, and those to change in `move`.
        set(pair["when"]) == {caller, keeping} and caller in pair.get("move", ())
        for pair in table("pairs")["pair"]
    )
