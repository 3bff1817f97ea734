"""Reads a call that Python refused, and says whether a given release would have accepted it."""

import re
from dataclasses import dataclass

from compat.explain.clues import Clue
from compat.explain.questions import pattern_for_name
from compat.wheels.model import Call, Class, Rejection, Signature
from compat.wheels.needs import Judge
from compat.wheels.resolve import Found

REFUSED_CALL_PATTERN = (
    r"(?<![\w.])(?P<callee>[\w.<>]{1,200})\(\) "
    r"(?:got an unexpected keyword argument '?(?P<keyword>\w+)"
    r"|missing \d+ required (?:positional|keyword-only) arguments?: '(?P<missing>\w+)"
    r"|takes (?:from \d+ to )?\d+ positional arguments? but (?P<positional_count>\d{1,3}) )"
)
# `Trainer(` or `AutoModel.from_` in a line of source.
_CONSTRUCTION = re.compile(r"\b([A-Z]\w+)(?:\(|\.from_)")


@dataclass(frozen=True)
class RefusedCall:
    """A call with the wrong arguments. One of the last three fields says what was wrong."""

    class_name: str  # empty for a plain function, or where Python left the class out
    function: str
    keyword: str  # a keyword that the function does not take
    missing: str  # a required parameter that was not given
    positional_count: int  # how many were given, `self` included, if that is too many

    @classmethod
    def from_clue(cls, clue: Clue) -> "RefusedCall":
        """Read the call from a match of `REFUSED_CALL_PATTERN`."""
        qualifier, _, function = clue.match["callee"].rpartition(".")
        if function == "init":
            function = "__init__"  # Markdown takes the underscores for emphasis
        class_name = qualifier.rpartition(".")[2]
        if function == "__init__" and not class_name:
            class_name = _class_being_constructed(clue)
        return cls(
            class_name,
            function,
            keyword=clue.match["keyword"] or "",
            missing=clue.match["missing"] or "",
            positional_count=int(clue.match["positional_count"] or 0),
        )

    @property
    def is_constructor(self) -> bool:
        return self.function == "__init__"

    @property
    def is_method(self) -> bool:
        return bool(self.class_name) and not self.is_constructor

    @property
    def has_commonplace_name(self) -> bool:
        """Say whether so many classes have this method that its name identifies none."""
        return self.function in ("forward", "__init__")

    @property
    def callee(self) -> str:
        """Return the function as it is defined, such as "Trainer.__init__()"."""
        parts = [part for part in (self.class_name, self.function) if part]
        return ".".join(parts) + "()"

    @property
    def description(self) -> str:
        """Return the call as its author would see it, such as "Trainer() with tokenizer"."""
        called = f"{self.class_name}()" if self.is_constructor and self.class_name else self.callee
        if self.keyword:
            return f"{called} with {self.keyword}"
        if self.missing:
            return f"{called} without {self.missing}"
        if self.positional_count:
            return f"{called} with {self.positional_count} positional arguments"
        return called

    @property
    def pattern(self) -> str:
        """Return the pattern for the text in a library's source that decides about this call."""
        if self.keyword:
            return pattern_for_name(self.keyword)
        if self.has_commonplace_name:
            return pattern_for_name(self.missing or self.class_name)
        # The parameters, up to the colon that ends a line.
        return rf"def {re.escape(self.function)}\((?s:.{{0,3000}}?):\n"

    @property
    def rejection(self) -> Rejection:
        if self.keyword:
            return Rejection("keyword", self.keyword)
        return Rejection("required", self.missing)


def _class_being_constructed(clue: Clue) -> str:
    """Read the class from the calling line. Before 3.10, Python's message says only `__init__`."""
    if not clue.stack:
        return ""
    construction = _CONSTRUCTION.search(clue.stack[-1].code)
    return construction[1] if construction else ""


def declares(call: RefusedCall, targets: list[str], judge: Judge) -> bool:
    """Say whether a release's function fits the call by its named parameters alone."""
    signature = _signature(judge, targets, call.function)
    return signature is not None and _fits_named_parameters(call, signature, judge)


def accepts(call: RefusedCall, targets: list[str], judge: Judge) -> bool:
    """Say whether a release's function fits the call, if need be through `*args` or `**kwargs`."""
    signature = _signature(judge, targets, call.function)
    if signature is None:
        return False
    return _fits_named_parameters(call, signature, judge) or _is_swallowed(call, signature, judge)


def _signature(judge: Judge, targets: list[str], function: str) -> Signature | None:
    """Return the signature at the first target that is the function, or a class that has it."""
    for target in targets:
        answer = judge.resolver.find(target)
        if isinstance(answer, Found) and isinstance(answer.thing, Class):
            if function == "__init__":
                return judge.resolver.constructor(judge.resolver.lineage(answer))
            answer = judge.resolver.attribute(answer, function)
        if isinstance(answer, Found) and isinstance(answer.thing, Signature):
            return answer.thing
    return None


def _fits_named_parameters(call: RefusedCall, signature: Signature, judge: Judge) -> bool:
    if call.keyword:
        return call.keyword in _known_keywords(call, signature, judge)
    if call.missing:
        return call.missing not in signature.required
    return len(signature.positional) >= call.positional_count


def _known_keywords(call: RefusedCall, signature: Signature, judge: Judge) -> set[str]:
    """Return the function's keywords, with the old ones that it or its decorators still handle."""
    unwrapped = judge.resolver.unwrapped(signature)
    # Nearly every `forward` has the same decorators, so their words say nothing about this one.
    if unwrapped is None or call.function == "forward":
        return {*signature.keywords, *signature.words}
    return {*signature.keywords, *unwrapped.words}


def _is_swallowed(call: RefusedCall, signature: Signature, judge: Judge) -> bool:
    """Say whether `*args` or `**kwargs` would take the argument that was refused."""
    if call.keyword:
        unwrapped = judge.resolver.unwrapped(signature)
        # `more` stands for the call's other arguments, so that none is reported as missing.
        with_keyword = Call(keywords=(call.keyword,), more=True)
        return unwrapped is not None and not unwrapped.rejections(with_keyword, bound=False)
    return not call.missing and signature.any_positional
