"""Rules for a call that the function does not take."""

import re
from dataclasses import dataclass
from functools import partial

from compat.explain.clues import Clue, Rule, distribution_of
from compat.explain.model import NOBODY, Diagnosis
from compat.explain.rules import drift, names, owners
from compat.explain.timeline import Library, Question, fails
from compat.history.model import Call, Class, Rejection, Signature
from compat.history.needs import Judge
from compat.history.resolve import Found
from compat.machine.packages import is_ml

_TORCH_OWN = re.compile(r"scaled_dot_product_attention|load_state_dict|ReduceLROnPlateau")


@dataclass(frozen=True)
class Refused:
    """`given` counts the positional arguments, `self` included."""

    owner: str
    function: str
    keyword: str
    required: str
    given: int

    @property
    def label(self) -> str:
        return f"{self.owner}()" if self.function == "__init__" and self.owner else self.qualified

    @property
    def qualified(self) -> str:
        return ".".join(filter(None, [self.owner, self.function])) + "()"


def _read(clue: Clue) -> Refused:
    found = clue.match
    owner, _, function = found["callee"].rpartition(".")
    function = "__init__" if function == "init" else function  # Markdown eats the underscores
    owner = owner.rpartition(".")[2]
    if not owner and function == "__init__" and clue.stack:  # before Python 3.10
        made = re.findall(r"\b([A-Z]\w+)(?:\(|\.from_)", clue.stack[-1].code)
        owner = made[0] if made else ""
    given = int(found["given"] or 0)
    return Refused(owner, function, found["keyword"] or "", found["required"] or "", given)


def _signature(at: Judge, targets: list[str], function: str) -> Signature | None:
    for answer in map(at.resolver.find, targets):
        if isinstance(answer, Found) and isinstance(answer.thing, Class):
            if function == "__init__":
                return at.resolver.constructor(at.resolver.lineage(answer))
            answer = at.resolver.attribute(answer, function)
        if isinstance(answer, Found) and isinstance(answer.thing, Signature):
            return answer.thing
    return None


def _accepts(refused: Refused, targets: list[str], at: Judge, *, by_name: bool) -> bool:
    """`by_name` does not count `**kwargs`."""
    signature = _signature(at, targets, refused.function)
    if signature is None:
        return False
    if refused.keyword:
        loose = at.resolver.unwrapped(signature)
        words = (loose if loose and refused.function != "forward" else signature).words
        named = refused.keyword in {*signature.keywords, *words}
        call = Call(keywords=(refused.keyword,), more=True)
        return named or bool(not by_name and loose and not loose.rejections(call, bound=False))
    if refused.required:
        return refused.required not in signature.required
    return len(signature.positional) >= refused.given or (signature.any_positional and not by_name)


def _refused_call(clue: Clue) -> Diagnosis | None:
    refused = _read(clue)
    if _TORCH_OWN.match(refused.owner or refused.function):
        return names.without_history(
            clue, "torch", refused.keyword, f"The keyword {refused.keyword}"
        )
    if refused.owner or refused.function not in ("forward", "__init__"):
        home = owners.locate(clue, refused.owner or refused.function)
    else:
        home = None
    if home is None:
        return _of_subclass(clue, refused, None) or _inside_the_project(clue, refused)
    library, targets = home
    if refused.owner and refused.function != "__init__":
        # A library never refuses its own call, so that is remote code with the name of its class.
        is_own_call = any(distribution_of(f.top) == library.name for f in clue.callers[:1])
        overrides = library.name != "transformers" and refused.owner.endswith("Trainer")
        if (is_own_call or overrides) and (found := _of_subclass(clue, refused, targets)):
            return found
    return _of_library(clue, refused, library, targets) or _of_subclass(clue, refused, targets)


def _of_library(
    clue: Clue, refused: Refused, library: Library, targets: list[str]
) -> Diagnosis | None:
    is_method = refused.owner and refused.function != "__init__"
    target = f"{targets[0]}.{refused.function}" if is_method else targets[0]
    thing = f"{refused.label} with {refused.keyword}" if refused.keyword else refused.label
    thing += f" without {refused.required}" * bool(refused.required)
    thing += f" with {refused.given} positional arguments" * bool(refused.given)
    rejection = Rejection(
        "keyword" if refused.keyword else "required", refused.keyword or refused.required
    )
    passing = {each.module for each in clue.callers if distribution_of(each.top) == library.name}

    def consumed(at: Judge) -> bool:
        """`from_pretrained` hands on to the constructor whatever it does not know."""
        modules = passing or {"transformers.modeling_utils"}
        return any(at.archive.mentions(each, f'pop("{refused.keyword}') for each in modules)

    named, taken = (partial(_accepts, refused, targets, by_name=each) for each in (True, False))
    # A `**kwargs` that swallows a keyword which no release names has not "added" it.
    questions: list[Question] = [taken, named] if library.timeline(named).windows else []
    for question in [*questions, *[consumed] * bool(refused.keyword and not is_method)]:
        timeline = library.timeline(question)
        if timeline.varies:
            found = drift.lacking(clue, library, timeline, thing, target, rejection)
            return owners.hedged(clue, library, timeline, refused.owner, found)
    return None


def _of_subclass(clue: Clue, refused: Refused, namesake: list[str] | None) -> Diagnosis | None:
    """The library makes the call, and an override or a patch refuses it.

    `namesake` is where some library has a class or function of that name.
    """
    frame = clue.callers[0] if clue.callers else None
    library = clue.libraries.get(frame.top if frame else "transformers", clue.snapshot.packages)
    library = library or clue.libraries.get("transformers", clue.snapshot.packages)
    if library is None:
        return None
    frames = [each for each in clue.callers if distribution_of(each.top) == library.name]
    is_direct = frame is None or frame in frames
    if refused.required:
        change = f"no longer passes {refused.required} to {refused.qualified}, which requires it"
        remedy = f"give {refused.required} a default"
    else:
        what = refused.keyword or "one more positional argument"
        change = f"passes {what} to {refused.qualified}, which overrides or replaces its own method"
        change += " and does not take that"
        remedy = (
            f"add {refused.keyword}=None to it" if refused.keyword else "add that argument to it"
        )
    bases = _bases(library, refused, [each.module for each in frames[:1]])
    for targets in [namesake, *bases] if namesake else bases:
        accepts = partial(_accepts, refused, targets, by_name=True)
        if not any(accepts(library.at(each)) for each in library.landmarks):
            continue
        if refused.function == "__init__" and frame not in frames:
            # The subclass inherits the parameter, or hands it on.
            return _of_library(clue, refused, library, targets)
        timeline = library.timeline(partial(fails, accepts))
        if timeline.varies and timeline.nearest.after:
            return drift.outgrown(
                clue, library, timeline, change, remedy, "high" if frames else "medium"
            )
    if frames and refused.keyword and is_direct and not namesake:
        module, word = frames[0].module, refused.keyword
        timeline = library.timeline(lambda at: not at.archive.mentions(module, word))
        if timeline.varies and timeline.nearest.after:
            return drift.outgrown(clue, library, timeline, change, remedy, "medium")
    return None


def _bases(library: Library, refused: Refused, modules: list[str]) -> list[list[str]]:
    """Classes that the name suggests, then those beside the calling code that have the method."""
    beside = {
        f"{module}:{name}": None
        for at in map(library.at, library.landmarks)
        for module in filter(at.archive.has, modules)
        for name, thing in at.archive.module(module).definitions.items()
        if isinstance(thing, Class) and refused.function in thing.members
    }
    is_common = refused.function in ("forward", "__init__")
    return [*owners.likely_bases(refused.owner), *([each] for each in beside if not is_common)]


def _inside_the_project(clue: Clue, refused: Refused) -> Diagnosis | None:
    """Both the caller and the function are someone else's, and the keyword is not the stack's."""
    frame = clue.callers[0] if clue.callers else None
    library = clue.libraries.get("transformers", clue.snapshot.packages)
    if not frame or not library or not refused.keyword or is_ml(distribution_of(frame.top)):
        return None
    if not any(map(is_ml, clue.snapshot.packages)) and not any(is_ml(f.top) for f in clue.stack):
        return None
    if any(library.at(each).archive.mentioning(refused.keyword) for each in library.landmarks[:2]):
        return None
    project = distribution_of(frame.top)
    cause = (
        f"The fault lies inside {project or 'the calling project'}: it passes {refused.keyword} to "
        f"{refused.qualified}, which does not take it. transformers has neither that function nor "
        "that keyword, so moving transformers will not help."
    )
    twins = [
        each
        for each in clue.snapshot.packages
        if project and re.fullmatch(rf"{project}(-nightly|-dev)?", each)
    ]
    if len(twins) > 1:
        cause += f" Two distributions, {' and '.join(twins)}, both provide it and mix their files."
        command = f"pip uninstall -y {' '.join(twins)}"
        return Diagnosis(
            "downstream-fault", project, "high", cause, "Then install only one.", command
        )
    advice = (
        f"Use another release of {project}, or report it there." if project else "Mend the call."
    )
    return Diagnosis(
        "downstream-fault", project or NOBODY, "medium" if project else "low", cause, advice
    )


RULES = (
    Rule(
        r"(?<![\w.])(?P<callee>[\w.<>]{1,200})\(\) "
        r"(?:got an unexpected keyword argument '?(?P<keyword>\w+)"
        r"|missing \d+ required (?:positional|keyword-only) arguments?: '(?P<required>\w+)"
        r"|takes (?:from \d+ to )?\d+ positional arguments? but (?P<given>\d{1,3}) )",
        _refused_call,
    ),
)
