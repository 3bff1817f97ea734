"""Diagnoses a value that the installed release does not know, and that another release does.

Data, configs and checkpoints name their parts, such as a feature's type. A file that a newer
release wrote then fails with that name in quotes.
"""

import re

from compat.explain.clues import Clue, Rule
from compat.explain.model import Diagnosis
from compat.explain.questions import has_text, has_word
from compat.explain.rules import fixes, owners
from compat.explain.timeline import Library, ReleaseAnswers
from compat.facts import model_support
from compat_harness.versions import within

_QUOTED_NAME = re.compile(r"""['"`]([A-Za-z][\w-]{2,60})['"`]""")
_WORD = re.compile(r"[a-z][a-z\d_]+")
_MOST_MODULES = 2  # of the traceback's innermost


def _diagnose_unknown_value(clue: Clue) -> Diagnosis | None:
    """Diagnose a name that the raising modules have only in later releases."""
    quoted = _QUOTED_NAME.search(clue.message)
    library = clue.library_of(clue.innermost_caller)
    if quoted is None or library is None:
        return None
    own = [caller.module for caller in clue.callers if caller.import_name == library.import_name]
    value = re.escape(quoted[1])
    modules = list(dict.fromkeys(own))[:_MOST_MODULES]
    question = has_text(rf"""["']{value}["']|class {value}\b""", *modules)
    if not question.holds(library.at(library.newest)):
        return None
    timeline = library.timeline(question)
    if not timeline.varies or timeline.holds_in_stated or timeline.windows[-1].after:
        return None
    window = timeline.windows[-1]
    if library.stated and within(library.stated, window.specifier):
        return None
    cause = (
        f"{library.name} knows {quoted[0]} only from {window.since}. The data, config or "
        "checkpoint was most likely written by a newer release than the one that reads it."
    )
    remedy = fixes.move_into(library.name, window.specifier)
    # A bare KeyError may be about any dictionary, and not about what a file holds.
    is_sure = library.stated and not clue.message.startswith("KeyError")
    return Diagnosis("written-later", library.name, "high" if is_sure else "medium", cause, remedy)


def _diagnose_unused_input(clue: Clue) -> Diagnosis | None:
    """Diagnose an input that `generate` refuses, and that the model takes in some releases."""
    library, keyword = clue.library("transformers"), clue.match["keyword"]
    words = _WORD.findall(clue.log.prose.lower())
    model_type = max(set(words) & set(model_support.types()), key=len, default=None)
    if library is None or model_type is None:
        return None
    module = f"transformers.models.{model_type}.modeling_{model_type}"
    timeline = library.timeline(has_word(keyword, module))
    if not timeline.varies:
        owners.record_no_change(clue, library, timeline, f"{keyword} in {model_type}")
        return None
    fact = f"In transformers, {model_type} takes {keyword} {fixes.in_words(timeline.nearest)}."
    if timeline.holds_in_stated:
        return _blame_replaced_forward(library, timeline, fact)
    remedy = fixes.move_into(library.name, timeline.nearest.specifier)
    return Diagnosis("keyword-unknown", library.name, "medium", fact, remedy)


def _blame_replaced_forward(
    library: Library, timeline: ReleaseAnswers, fact: str
) -> Diagnosis | None:
    if timeline.nearest.before is None:
        return None
    cause = f"{fact} So a patch or a wrapper has replaced its forward with one that is older."
    advice = "Or upgrade the package that patches or wraps the model."
    remedy = fixes.move_into(library.name, f"<{timeline.nearest.since}", advice)
    return Diagnosis("override-drift", library.name, "medium", cause, remedy)


RULES = (
    Rule(
        r"`?model_kwargs`? are not used by the model: \['(?P<keyword>\w+)", _diagnose_unused_input
    ),
    Rule(
        r"KeyError: ['\"]\w+|(?i:unknown|unrecognized|unsupported|invalid|not found|not supported"
        r"|not a valid|must be one of).{0,60}",
        _diagnose_unknown_value,
    ),
)
