"""Where a missing symbol went, or what took its place."""

from difflib import get_close_matches

from compat.facts import table
from compat.history.archive import Archive
from compat.history.model import Class, Module, Rejection, Signature, symbol_of
from compat.history.resolve import Found, Resolver, classes

_MOST_MODULES = 40


def successor(archive: Archive, target: str, rejection: Rejection | None = None) -> str:
    """A phrase such as "it moved to a.b"; empty when nothing is known."""
    module, _, path = target.partition(":")
    name = rejection.argument if rejection else path.rpartition(".")[2]
    if replacement := table("successors").get(module.partition(".")[0], {}).get(name):
        return f"use {replacement}"
    resolver = Resolver(archive)
    if rejection:
        return _similar(name, _keywords(resolver, target)) if rejection.kind == "keyword" else ""
    if home := new_home(archive, target):
        return f"it is in {home}"
    owner = resolver.find(f"{module}:{path.rpartition('.')[0]}")
    return _similar(name, _names(resolver, owner)) if isinstance(owner, Found) else ""


def new_home(archive: Archive, target: str) -> str | None:
    """The module that now defines the name; for a module, its new name."""
    module, _, path = target.partition(":")
    if not path:
        ending = "." + module.rpartition(".")[2]
        moved = [each for each in archive.modules if each.endswith(ending)]
        return min(moved, key=len) if 0 < len(moved) < 4 else None
    name = path.rpartition(".")[2]
    candidates = archive.defining(name, indented="." in path)
    if "." in path:
        owners = [
            f"{each}.{owner}"
            for each in candidates[:_MOST_MODULES]
            for owner, content in archive.module(each).definitions.items()
            if isinstance(content, Class) and name in content.members and owner.endswith("Mixin")
        ]
        return owners[0] if len(owners) == 1 else None
    # Models carry private copies of one another's helpers, and those are no move.
    own = module.split(".")[:3]
    homes = [m for m in candidates if ".models." not in m or m.split(".")[:3] == own]
    homes = homes or (candidates if len(candidates) == 1 and name[0].isupper() else [])
    return min((m for m in homes if "dummy" not in m and m != module), key=len, default=None)


def _keywords(resolver: Resolver, target: str) -> list[str]:
    answer = resolver.find(target)
    thing = answer.thing if isinstance(answer, Found) else None
    if isinstance(thing, Class) and isinstance(answer, Found):
        thing = resolver.constructor(resolver.lineage(answer))
    return list(thing.keywords) if isinstance(thing, Signature) else []


def _names(resolver: Resolver, owner: Found) -> list[str]:
    if isinstance(owner.thing, Module):
        return list(owner.thing.definitions)
    return [name for _, each in classes(resolver.lineage(owner)) for name in each.members]


def _similar(name: str, choices: list[str]) -> str:
    close = get_close_matches(name, [each for each in choices if each != name], 1, cutoff=0.85)
    return f"the nearest name is {close[0]}" if close else ""


def described(target: str, rejection: Rejection | None, *, is_own: bool) -> str:
    """`is_own` says that the signature is the scanned code's, and the call the library's."""
    name = symbol_of(target).rpartition(".")[2]
    if rejection is None:
        return ""
    argument = rejection.argument
    return {
        ("keyword", False): f"{name}() takes no {argument}",
        ("too-many", False): f"{name}() takes at most {argument} positional arguments",
        ("required", False): f"{name}() requires {argument}",
        ("keyword", True): f"the library passes {argument}, which your {name}() does not take",
        (
            "too-many",
            True,
        ): f"the library passes more positional arguments than your {name}() takes",
        ("required", True): f"your {name}() requires {argument}, which the library does not pass",
    }[rejection.kind, is_own]
