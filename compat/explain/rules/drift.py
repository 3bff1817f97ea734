"""Puts a timeline into words: what changed, when, and which way to move."""

from compat.errors import UnavailableError
from compat.explain.clues import Clue, distribution_of
from compat.explain.model import Confidence, Diagnosis, install
from compat.explain.timeline import Library, Timeline
from compat.facts import table
from compat.history import hints
from compat.history.model import Rejection
from compat_harness.versions import minor, release


def lacking(
    clue: Clue,
    library: Library,
    timeline: Timeline,
    thing: str,
    target: str,
    rejection: Rejection | None = None,
) -> Diagnosis:
    """The caller needs `thing`, which the library has only in the timeline's windows."""
    name, window = library.name, timeline.nearest
    word = rejection.argument if rejection else target.replace(":", ".").strip(".").split(".")[-1]
    caller = clue.caller(besides=name.replace("-", "_"))
    stated = timeline.stated if not timeline.holds_there else None
    is_removed = bool(window.after) and not (stated and release(stated) < release(window.first))
    if is_removed:
        change = f"removed in {minor(window.after or '')}"
        change += f" (it is there {window})" * bool(window.before)
    else:
        change = f"added only in {window.since}"
    cause = f"{_capital(caller)} uses {thing}, which {name} {change}."
    cause += "".join(f" It is also there {w}." for w in timeline.windows if w is not window)
    if timeline.holds_there:
        cause += contradiction(name, timeline.stated)
    elif stated or not (window.before and window.after):
        cause += f" The installed {stated or 'release'} is too {'new' if is_removed else 'old'}."
    successor = ""
    if is_removed and window.after:
        successor = hints.successor(library.at(window.after).archive, target, rejection)
    culprit, other_way = name, _other_way(clue, library, word, is_removed=is_removed)
    advice = f"That {'downgrades' if is_removed else 'upgrades'} {name}."
    is_theirs = caller.replace("-", "_") in table("libraries")["with_history"]
    advice += f" Or change the code: {successor}." * bool(successor and not is_theirs)
    command = install(name + window.specifier)
    if other_way and not is_removed and _is_moved_for(caller, name):
        culprit, command, advice = caller, other_way, f"Or upgrade {name}: {command}"
    elif other_way:
        advice += f" Or move {caller}: {other_way}"
    kind = "keyword" if rejection else "symbol"
    code = f"{kind}-removed" if is_removed else f"{kind}-too-new"
    return Diagnosis(
        code, culprit, "medium" if timeline.holds_there else "high", cause, advice, command
    )


def outgrown(
    clue: Clue,
    library: Library,
    timeline: Timeline,
    change: str,
    remedy: str,
    confidence: Confidence,
) -> Diagnosis:
    """The library changed under a subclass, which works only in the timeline's windows."""
    name, window = library.name, timeline.nearest
    when = f"From {minor(window.after)}" if window.after else f"Before {minor(window.first)}"
    cause = f"{when}, {name} {change}."
    if timeline.holds_there:
        cause += contradiction(name, timeline.stated)
    is_remote = any(each.is_remote_code for each in clue.stack)
    source = "the model's remote code" if is_remote else "the package that has this class"
    advice = f"Or {remedy}; a newer version of {source} may do that already."
    return Diagnosis(
        "override-drift", name, confidence, cause, advice, install(name + window.specifier)
    )


def contradiction(name: str, stated: str | None) -> str:
    return (
        f" The report states {name} {stated}, which contradicts the traceback: that release does "
        "not fail this way. A different install ran, from another environment, or from a notebook "
        "that was not restarted."
    )


def _capital(text: str) -> str:
    return text.capitalize() if text.startswith("the ") else text


def _is_moved_for(caller: str, library: str) -> bool:
    """Whether the doctor, too, would move the caller and keep the library."""
    pairs = table("pairs")["pair"]
    return any({*p["when"]} == {caller, library} and caller in p.get("move", ()) for p in pairs)


def _other_way(clue: Clue, library: Library, word: str, *, is_removed: bool) -> str:
    """The command that moves the caller to a release which does without the name."""
    frame = next((each for each in clue.callers if distribution_of(each.top) != library.name), None)
    caller = clue.libraries.get(frame.top, clue.snapshot.packages) if frame else None
    if not frame or not caller:
        is_package = frame and frame.top and is_removed
        return f"pip install --upgrade {distribution_of(frame.top)}" if frame and is_package else ""
    try:
        free = caller.timeline(lambda at: not at.archive.mentions(frame.module, word))
    except UnavailableError:
        return ""
    windows = [each for each in free.windows if (each.before if is_removed else each.after)]
    if not windows:
        return f"pip install --upgrade {caller.name}" if is_removed else ""
    return install(caller.name + windows[-1 if is_removed else 0].specifier)
