"""Words the diagnosis of a library that changed between releases.

The rules for names, attributes and calls end here, once they have a *timeline*: the *windows* of
a library's releases in which the failing code would have worked. This module says what changed
and when, and builds the fix that moves the library into the nearest window. The *stated* version
is the one that the log says is installed.

The *nearest* window is the one that the code was most likely written for. A window runs from
`first` to `last`; `before` and `after` are the releases beside it, or None at an end of the
history. `holds_in_stated` says that the code would have worked in the stated version. A *clue* is
the error's match in the log, with its traceback, whose `callers` run from the innermost frame out.
"""

from dataclasses import dataclass, replace

from compat.doctor.fix import NO_BUILD_ISOLATION, UPGRADE, Fix
from compat.errors import UnavailableError
from compat.explain.clues import REMOTE_CODE, Clue, caller_in_words
from compat.explain.log.frames import Frame
from compat.explain.model import Confidence, Diagnosis
from compat.explain.timeline import Library, Timeline, has_history, lacks_word
from compat.facts import table
from compat.history import hints
from compat.history.model import Rejection
from compat_harness.versions import minor, release


@dataclass(frozen=True)
class Usage:
    """Something that the failing code uses, and that the installed library lacks."""

    description: str  # as a diagnosis names it, such as "Trainer() with tokenizer"
    target: str  # where the library has it, as "module:Class.member"
    rejection: Rejection | None = None  # the refused argument, if the target itself exists

    @property
    def word(self) -> str:
        """Return the identifier that any source with this usage must contain."""
        if self.rejection:
            return self.rejection.argument
        return self.target.replace(":", ".").strip(".").split(".")[-1]


def move_into(distribution: str, specifier: str, words: str = "") -> Fix:
    """Return the fix that installs a distribution within a range, such as "<4.46"."""
    # flash-attn's setup.py imports torch, which an isolated build does not have.
    arguments = (NO_BUILD_ISOLATION,) if distribution.startswith("flash-attn") else ()
    return Fix(requirements=(distribution + specifier,), arguments=arguments, words=words)


def upgrade(distribution: str, words: str = "") -> Fix:
    """Return the fix that installs a distribution's newest release."""
    return Fix(requirements=(distribution,), arguments=(UPGRADE,), words=words)


def contradiction(distribution: str, stated: str | None) -> str:
    """Return the sentences for a stated version that cannot have failed in this way."""
    return (
        f"The report states {distribution} {stated}, which contradicts the traceback: that release "
        "does not fail this way. A different install ran, from another environment, or from a "
        "notebook that was not restarted."
    )


def diagnose_stale_override(
    clue: Clue,
    library: Library,
    timeline: Timeline,
    *,
    change: str,
    code_edit: str,
    confidence: Confidence,
) -> Diagnosis:
    """Diagnose someone else's subclass or patch, which has fallen behind the library.

    `change` completes the sentence "From 4.46, transformers ...". `code_edit` completes "Or ...",
    and says how to mend the subclass instead of moving the library.
    """
    window = timeline.nearest
    when = f"From {minor(window.after)}" if window.after else f"Before {minor(window.first)}"
    cause = f"{when}, {library.name} {change}."
    if timeline.holds_in_stated:
        cause += f" {contradiction(library.name, timeline.stated)}"
    owner = REMOTE_CODE if clue.involves_remote_code else "the package that has this class"
    advice = f"Or {code_edit}; a newer version of {owner} may do that already."
    return Diagnosis(
        code="override-drift",
        culprit=library.name,
        confidence=confidence,
        cause=cause,
        remedy=move_into(library.name, window.specifier, advice),
    )


def diagnose_missing_symbol(
    clue: Clue, library: Library, timeline: Timeline, usage: Usage
) -> Diagnosis:
    """Diagnose code that uses a name or a keyword which only some releases of a library have."""
    caller = caller_in_words(clue.caller_outside(library.import_name))
    is_removed = _is_removed(timeline)
    advice = _advice(library, timeline, usage, caller)
    library_move = move_into(library.name, timeline.nearest.specifier)
    caller_move = _move_of_caller(clue, library, usage, is_removed=is_removed)

    culprit, remedy = library.name, library_move
    if caller_move and not is_removed and _doctor_would_move(caller, keeping=library.name):
        culprit, remedy = caller, caller_move
        advice = f"Or upgrade {library.name}: {library_move.command(clue.installer)}"
    elif caller_move:
        advice += f" Or move {caller}: {caller_move.command(clue.installer)}"

    kind = "keyword" if usage.rejection else "symbol"
    return Diagnosis(
        code=f"{kind}-removed" if is_removed else f"{kind}-too-new",
        culprit=culprit,
        confidence="medium" if timeline.holds_in_stated else "high",
        cause=_cause(library, timeline, usage, caller),
        remedy=replace(remedy, words=advice),
    )


def _failing_version(timeline: Timeline) -> str | None:
    """Return the stated version, unless the history shows that it would have worked."""
    return None if timeline.holds_in_stated else timeline.stated


def _is_removed(timeline: Timeline) -> bool:
    """Say whether the installed release is too new for the symbol, rather than too old."""
    window, installed = timeline.nearest, _failing_version(timeline)
    if installed and release(installed) < release(window.first):
        return False
    return window.after is not None


def _cause(library: Library, timeline: Timeline, usage: Usage, caller: str) -> str:
    """Say who uses the symbol, which releases have it, and how the installed one relates."""
    # A distribution's name keeps its case at the start of a sentence.
    subject = caller.capitalize() if caller.startswith("the ") else caller
    sentences = [f"{subject} uses {usage.description}, which {library.name} {_change(timeline)}."]
    nearest = timeline.nearest
    for window in timeline.windows:
        if window != nearest:
            sentences.append(f"It is also there {window.in_words}.")

    could_be_on_either_side = bool(nearest.before and nearest.after)
    if timeline.holds_in_stated:
        sentences.append(contradiction(library.name, timeline.stated))
    elif timeline.stated or not could_be_on_either_side:
        age = "new" if _is_removed(timeline) else "old"
        sentences.append(f"The installed {timeline.stated or 'release'} is too {age}.")
    return " ".join(sentences)


def _change(timeline: Timeline) -> str:
    """Say what the library did to the symbol, as in "removed in 4.46"."""
    window = timeline.nearest
    if window.after is None or not _is_removed(timeline):
        return f"added only in {window.since}"
    removal = f"removed in {minor(window.after)}"
    return f"{removal} (it is there {window.in_words})" if window.before else removal


def _advice(library: Library, timeline: Timeline, usage: Usage, caller: str) -> str:
    """Say which way the library moves, and what took the place of a removed symbol."""
    first_without = timeline.nearest.after
    if first_without is None or not _is_removed(timeline):
        return f"That upgrades {library.name}."
    advice = f"That downgrades {library.name}."
    successor = hints.successor(library.at(first_without).archive, usage.target, usage.rejection)
    # A user will not edit a well-known library's code.
    if successor and not has_history(caller.replace("-", "_")):
        advice += f" Or change the code: {successor}."
    return advice


def _doctor_would_move(caller: str, *, keeping: str) -> bool:
    """Say whether the table of broken pairs settles a clash of the two by moving the caller."""
    return any(
        # A row names the clashing packages in `when`, and those to change in `move`.
        set(pair["when"]) == {caller, keeping} and caller in pair.get("move", ())
        for pair in table("pairs")["pair"]
    )


def _move_of_caller(clue: Clue, library: Library, usage: Usage, *, is_removed: bool) -> Fix | None:
    """Return the fix that moves the calling package to a release that does without the symbol."""
    outside = [frame for frame in clue.callers if frame.distribution != library.name]
    if not outside or not outside[0].import_name:
        return None
    frame = outside[0]
    caller = clue.library(frame.import_name)
    if caller is None:
        # With no history to read, one can only hope that its newest release has caught up.
        return upgrade(frame.distribution) if is_removed else None
    try:
        return _move_to_release_without(usage, caller, frame, newer=is_removed)
    except UnavailableError:
        return None  # the fix that moves the library stands without this alternative


def _move_to_release_without(
    usage: Usage, caller: Library, frame: Frame, *, newer: bool
) -> Fix | None:
    """Move the caller to newer, or older, releases in which the frame's module lacks the usage."""
    windows = caller.timeline(lacks_word(frame.module, usage.word)).windows
    if newer:
        later = [window for window in windows if window.before]
        return move_into(caller.name, later[-1].specifier) if later else upgrade(caller.name)
    earlier = [window for window in windows if window.after]
    return move_into(caller.name, earlier[0].specifier) if earlier else None
