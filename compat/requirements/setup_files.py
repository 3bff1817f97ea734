"""Reads `setup.cfg`, `setup.py` and conda's `environment.yml`. A setup.py is never run."""

import ast
import configparser
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from compat.requirements.model import Declaration, Dependency
from compat.requirements.target import Target

# Requirements by the extra that brings them. None stands for the project's own.
_Lists = Mapping[str | None, Iterable[str]]

_COMMENT = re.compile(r"(^|\s)#.*")
_ITEM_OF_A_LIST = re.compile(r"""^ *- *["']?(?:[\w-]+::)?(.+?)["']?\s*$""", re.MULTILINE)
_CONDA_PIN = re.compile(r"([\w.-]+)=([\d.]*\d)(?:\.?\*|=.*)?")
_ELSEWHERE = "elsewhere in the file"


def parse_cfg(text: str, origin: str, target: Target, chosen: Collection[str]) -> Declaration:
    """Return what a `setup.cfg` declares."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text, origin)
    except configparser.Error as error:
        raise ValueError(error) from None
    lists: dict[str | None, str] = {None: parser.get("options", "install_requires", fallback="")}
    if parser.has_section("options.extras_require"):
        lists.update(parser.items("options.extras_require"))
    lines = {extra: listed.splitlines() for extra, listed in lists.items()}
    return _declaration(origin, target, chosen, lines, parser.get("metadata", "name", fallback=""))


def parse_conda(text: str, origin: str, target: Target, chosen: Collection[str]) -> Declaration:
    """Return the conda and pip requirements of an `environment.yml`."""
    items = _ITEM_OF_A_LIST.findall(_COMMENT.sub("", text))
    # To conda, "=4.40" means any 4.40.
    lines = [
        _CONDA_PIN.sub(r"\1==\2.*", item) if _CONDA_PIN.fullmatch(item) else item for item in items
    ]
    return _declaration(origin, target, chosen, {None: lines})


def parse_py(text: str, origin: str, target: Target, chosen: Collection[str]) -> Declaration:
    """Return what a `setup.py` declares, as far as its literal strings tell."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about invalid escapes
            script = _Script(ast.parse(text))
    except SyntaxError as error:
        raise ValueError(error) from None
    lists: dict[str | None, list[str]] = {None: script.strings(script.given("install_requires"))}
    if isinstance(extras := script.given("extras_require"), ast.Dict):
        for key, listed in zip(extras.keys, extras.values, strict=True):
            lists.update((extra, script.strings(listed)) for extra in script.strings(key))
    # Lists that are computed still have their ranges in strings, as in `deps["torch"]`.
    ranges = {found.name: str(found) for found in _requirements(script.literals) if found.specifier}
    stated = {found.name for listed in lists.values() for found in _requirements(listed)}
    lists = {extra: [ranges.get(line, line) for line in listed] for extra, listed in lists.items()}
    lists[_ELSEWHERE] = [line for name, line in ranges.items() if name not in stated]
    name = "".join(script.strings(script.given("name")))
    return _declaration(origin, target, chosen, lists, name)


class _Script:
    """The variables, keyword arguments and strings of a `setup.py`."""

    def __init__(self, tree: ast.Module) -> None:
        self._values: dict[str, ast.expr] = {}
        self._arguments: dict[str | None, ast.expr] = {}
        self.literals: list[str] = []  # the last comes first, so that the first wins in a dict
        for node in ast.walk(tree):
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    self._values.setdefault(name, value)
                case ast.Call(ast.Name("setup") | ast.Attribute(_, "setup"), _, keywords):
                    self._arguments.update((keyword.arg, keyword.value) for keyword in keywords)
                case ast.Constant(str(text)):
                    self.literals.insert(0, text)

    def given(self, argument: str) -> ast.expr | None:
        """Return what `setup` is given for an argument, looking through one variable."""
        value = self._arguments.get(argument) or self._values.get(argument)
        return self._values.get(value.id) if isinstance(value, ast.Name) else value

    def strings(self, node: ast.expr | None, seen: Collection[str] = ()) -> list[str]:
        """Return the strings that an expression lists, through variables and sums."""
        parts: list[ast.expr] = []
        match node:
            case ast.Constant(str(text)) | ast.Subscript(_, ast.Constant(str(text))):
                return [text]
            case ast.Name(name) if name not in seen:
                return self.strings(self._values.get(name), [*seen, name])
            case ast.List(items) | ast.Tuple(items):
                parts = items
            case ast.BinOp(left, ast.Add(), right):
                parts = [left, right]
            case ast.Starred(inner):
                parts = [inner]
        return [text for part in parts for text in self.strings(part, seen)]


def _declaration(
    origin: str, target: Target, chosen: Collection[str], lists: _Lists, project: str = ""
) -> Declaration:
    entries, elsewhere = [], set()
    for extra, lines in lists.items():
        option = extra if extra and canonicalize_name(extra) not in chosen else None
        for requirement in _requirements(lines):
            entry = replace(Dependency.of(requirement), option=option)
            if target.meets(str(requirement.marker or ""), chosen):
                entries.append(entry)
            else:
                elsewhere.add(entry.name)
    name = canonicalize_name(project) or None
    return Declaration(origin, target, tuple(entries), elsewhere=frozenset(elsewhere), project=name)


def _requirements(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        with suppress(InvalidRequirement):
            yield Requirement(_COMMENT.sub("", line).strip())
