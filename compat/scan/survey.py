"""All that a code base needs of one library, and where."""

import ast
from collections import defaultdict
from dataclasses import dataclass

from compat.history import syntax
from compat.history.model import symbol_of
from compat.history.needs import Need
from compat.scan import guards
from compat.scan.ownership import Ownership
from compat.scan.project import Project
from compat.scan.uses import Walker


@dataclass(frozen=True, order=True)
class Place:
    file: str
    line: int


def survey(
    project: Project, package: str, libraries: frozenset[str]
) -> tuple[dict[Need, list[Place]], int]:
    """Also returns how many uses were left out, as guarded."""
    tests = guards.Tests(package)
    stored: set[str] = set()
    referring: set[str] = set()  # names that another file may reach
    for _, tree in project.read():
        tests.learn(tree.body)
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                stored.update([node.attr] if syntax.chain(node.value) != ["self"] else [])
            elif isinstance(node, ast.alias | ast.Attribute):
                referring.add(node.name if isinstance(node, ast.alias) else node.attr)
    ownership = Ownership(project, libraries, stored)
    walkers = {}
    for file, tree in project.read():
        tests.learn(tree.body)  # again, for flags that are made from another file's
        walkers[file] = walker = Walker(file, ownership, tests)
        try:
            walker.walk(tree)
        except RecursionError:
            project.skipped[file.shown] = "nested too deeply"
    supplied = {symbol_of(target) for each in walkers.values() for target in each.supplied}
    needs: dict[Need, list[Place]] = defaultdict(list)
    for file, walker in walkers.items():
        imported = {
            tested for each in walkers.values() for tested in each.reached.get(file.module, ())
        }
        for use in () if imported == {True} else walker.uses:
            only_guarded = walker.reached.get(use.holder) == {True} and use.holder not in referring
            if not only_guarded and symbol_of(use.need.name) not in supplied:
                needs[use.need].append(Place(file.shown, use.line))
    found = sum(len(each.uses) + each.left_out for each in walkers.values())
    return needs, found - sum(map(len, needs.values()))
