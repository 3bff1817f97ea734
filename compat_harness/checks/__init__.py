"""The built-in checks. Each tests one property that a model must have on every release.

Every module of this package defines one `Check`, named `CHECK`, and is found by that alone. The
planner imports them where torch is not installed, so a check imports torch only inside its body.
"""

from __future__ import annotations

import importlib
import pkgutil
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING, Callable, Iterable

from compat_harness.cells import Case, Outcome
from compat_harness.models.families import Family, TypeFamily
from compat_harness.models.recipes import exemptions
from compat_harness.models.tasks import ALL_TASKS, Tasks

if TYPE_CHECKING:
    from compat_harness.measure.bench import Bench

ALL = "all"  # the name that selects every check
# What runs when no check is named. It never grows, so that an upgrade adds no cell to a matrix.
DEFAULT_CHECKS = (
    "forward", "golden", "parity", "generate", "padding",
    "packing", "backward", "offload", "trainer",
)  # fmt: skip


class Prerequisite(Enum):
    """Something that a check cannot run without."""

    GOLDENS = auto()  # the check is left out for a family that has none
    TOKENIZER = auto()  # likewise
    PROCESSOR = auto()  # likewise
    ACCELERATE = auto()  # the planner installs it; where it is missing the cell is `not-run`
    PILLOW = auto()  # likewise, for a processor of images
    SENTENCEPIECE = auto()  # likewise, for a tokenizer that comes as a sentencepiece model


# What the planner installs for each need, beside torch and transformers.
PACKAGES_FOR = {
    Prerequisite.ACCELERATE: ("accelerate",),
    Prerequisite.PILLOW: ("pillow",),
    Prerequisite.SENTENCEPIECE: ("sentencepiece", "protobuf"),
}


@dataclass(frozen=True)
class Check:
    """One property of a model, and the function that tests it."""

    name: str
    # Loads the case's model from the bench, and judges it. What it raises becomes the outcome.
    body: Callable[[Bench, Case], Outcome]
    tasks: Tasks = ALL_TASKS  # the kinds of model for which it has a meaning
    needs: tuple[Prerequisite, ...] = ()
    # Each variant is a cell of its own, named `name:variant`. The body asks `variant_of(case)`.
    variants: tuple[str, ...] = ()
    trains: bool = False  # whether it runs a backward pass

    @property
    def cell_names(self) -> list[str]:
        """Return the name of each cell that this check gives for one model."""
        return [f"{self.name}:{variant}" for variant in self.variants] or [self.name]

    def applies_to(self, family: Family | None) -> bool:
        """Say whether this check has a meaning for a family. None is one still on the Hub."""
        if Prerequisite.GOLDENS in self.needs:
            return family is not None and family.is_frozen and family.task_class in self.tasks
        if family is None:
            return True
        if Prerequisite.TOKENIZER in self.needs and family.tokenizer_folder is None:
            return False
        if Prerequisite.PROCESSOR in self.needs and not family.has_processor:
            return False
        if isinstance(family, TypeFamily) and family.entry and family.entry.gap:
            # One cell is enough to say why a type cannot be run.
            return family.entry.is_retried or self.name == "forward"
        if not family.is_frozen and exemptions.reason_for(family.model_type, self.name):
            return False
        return family.task_class is None or family.task_class in self.tasks


@lru_cache(maxsize=None)
def all_checks() -> tuple[Check, ...]:
    """Return every check: the default ones in their order, then the others by name."""
    module_names = [module.name for module in pkgutil.iter_modules(__path__)]
    module_names.remove("training")  # it holds what several checks share
    ordered = dict.fromkeys([*DEFAULT_CHECKS, *sorted(module_names)])
    return tuple(importlib.import_module(f"{__name__}.{name}").CHECK for name in ordered)


@lru_cache(maxsize=None)
def _checks_by_name() -> dict[str, Check]:
    return {name: check for check in all_checks() for name in (check.name, *check.cell_names)}


def check_names() -> list[str]:
    """Return every name of a check or of a variant. Besides these, users may write `ALL`."""
    return list(_checks_by_name())


def is_built_in(name: str) -> bool:
    """Say whether a cell's check is one of ours, rather than a test of the user's project."""
    return name in _checks_by_name()


def named(name: str) -> Check:
    """Return the check that a name, or the name of one of its variants, belongs to."""
    return _checks_by_name()[name]


def variant_of(case: Case) -> str:
    """Return which variant of its check a case asks for, or "" if the check has none."""
    return case.check.partition(":")[2]


def expand(names: Iterable[str]) -> list[str]:
    """Return the cells that these names select. A bare name selects all of its variants."""
    cells: list[str] = []
    for name in names:
        if name == ALL:
            cells += [cell for check in all_checks() for cell in check.cell_names]
        elif name == named(name).name:
            cells += named(name).cell_names
        else:
            cells.append(name)
    return list(dict.fromkeys(cells))
