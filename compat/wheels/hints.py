"""Says where a missing name went or what took its place, and puts a refused call into words."""

from difflib import get_close_matches

from compat.facts import table
from compat.wheels.archive import Archive
from compat.wheels.model import (
    Class,
    Module,
    Rejection,
    Signature,
    module_of,
    name_of,
    owner_of,
    path_of,
    symbol_of,
)
from compat.wheels.resolve import Found, NameResolver, classes

_MOST_MODULES_SEARCHED = 40
_MOST_NAMESAKES = 3  # a module name that is more common than this, such as `utils`, proves no move
_LEAST_SIMILARITY = 0.85

# What to say when the library refuses the code's call, and when the code refuses the library's.
_LIBRARY_REFUSES = {
    "keyword": "{function}() takes no {argument}",
    "too-many": "{function}() takes at most {argument} positional arguments",
    "required": "{function}() requires {argument}",
}
_CODE_REFUSES = {
    "keyword": "the library passes {argument}, which your {function}() does not take",
    "too-many": "the library passes more positional arguments than your {function}() takes",
    "required": "your {function}() requires {argument}, which the library does not pass",
}


def describe_rejection(target: str, rejection: Rejection, *, by_own_code: bool) -> str:
    """Say why a call is refused: by the library, or by the user's own override or patch."""
    phrases = _CODE_REFUSES if by_own_code else _LIBRARY_REFUSES
    function = symbol_of(target).rpartition(".")[2]
    return phrases[rejection.kind].format(function=function, argument=rejection.argument)


def successor(archive: Archive, target: str, rejection: Rejection | None = None) -> str:
    """Return advice such as "it is in a.b" for a name that a release lacks, or "" if there is none.

    With a `rejection`, the advice is about the refused argument of the function at `target`.
    """
    name = rejection.argument if rejection else name_of(target)
    library = module_of(target).partition(".")[0]
    if replacement := table("successors").get(library, {}).get(name):
        return f"use {replacement}"

    resolver = NameResolver(archive)
    if rejection:
        if rejection.kind != "keyword":
            return ""
        return _nearest_name(name, _keywords_of(resolver, target))
    if home := _new_home(archive, target):
        return f"it is in {home}"
    return _nearest_name(name, _names_in(resolver, owner_of(target)))


def _new_home(archive: Archive, target: str) -> str | None:
    """Return the module or mixin that now holds a name. For a module, return its new name."""
    path = path_of(target)
    if not path:
        return _moved_module(archive, module_of(target))
    if "." in path:
        return _mixin_defining(archive, name_of(target))
    return _module_defining(archive, path, old_module=module_of(target))


def _moved_module(archive: Archive, old_module: str) -> str | None:
    """Return a module with the same last name, in another package of the release."""
    ending = "." + old_module.rpartition(".")[2]
    namesakes = [module for module in archive.modules if module.endswith(ending)]
    if len(namesakes) > _MOST_NAMESAKES:
        return None
    return min(namesakes, key=len, default=None)


def _mixin_defining(archive: Archive, member: str) -> str | None:
    """Return the mixin that defines a member, if there is exactly one."""
    modules = archive.defining(member, indented=True)[:_MOST_MODULES_SEARCHED]
    mixins = [
        f"{module}.{name}"
        for module in modules
        for name, definition in archive.module(module).definitions.items()
        if name.endswith("Mixin") and isinstance(definition, Class) and member in definition.members
    ]
    return mixins[0] if len(mixins) == 1 else None


def _module_defining(archive: Archive, name: str, old_module: str) -> str | None:
    """Return the module to which a top-level name has most likely moved."""
    defining = archive.defining(name)
    # Models carry private copies of one another's functions, and such a copy is no move.
    homes = [module for module in defining if not _is_of_another_model(module, old_module)]
    if not homes and len(defining) == 1 and name[0].isupper():
        homes = defining  # classes are not copied under the same name
    # A module of dummy objects only has placeholders, for when a back end is absent.
    real_homes = [module for module in homes if "dummy" not in module and module != old_module]
    return min(real_homes, key=len, default=None)


def _is_of_another_model(module: str, old_module: str) -> bool:
    """Say whether a module lies in a `transformers.models.NAME` other than that of `old_module`."""
    return ".models." in module and module.split(".")[:3] != old_module.split(".")[:3]


def _keywords_of(resolver: NameResolver, target: str) -> list[str]:
    answer = resolver.find(target)
    if not isinstance(answer, Found):
        return []
    callee = answer.thing
    if isinstance(callee, Class):
        callee = resolver.constructor(resolver.lineage(answer))
    return list(callee.keywords) if isinstance(callee, Signature) else []


def _names_in(resolver: NameResolver, target: str) -> list[str]:
    owner = resolver.find(target)
    if not isinstance(owner, Found):
        return []
    if isinstance(owner.thing, Module):
        return list(owner.thing.definitions)
    return [name for _, ancestor in classes(resolver.lineage(owner)) for name in ancestor.members]


def _nearest_name(name: str, choices: list[str]) -> str:
    others = [choice for choice in choices if choice != name]
    matches = get_close_matches(name, others, n=1, cutoff=_LEAST_SIMILARITY)
    return f"the nearest name is {matches[0]}" if matches else ""
