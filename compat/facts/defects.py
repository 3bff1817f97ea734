"""Finds the known defects, the rows of defects.toml, that reach a user's packages and model.

A sweep uses a row only where it was measured. The doctor also needs it wherever the same faulty
code runs, so a row's `reaches` can widen it. The head of defects.toml explains the keys.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from compat.facts import model_support, models, ranges
from compat.facts.models import Model
from compat_harness import checks
from compat_harness.cells import USUAL_PATHS, Status
from compat_harness.checks import ORDINARY_USE
from compat_harness.known import CHANGED, Known, Selector, listed, shipped_defects
from compat_harness.models import recipes
from compat_harness.models.families import TYPE_PREFIX, shipped_families
from compat_harness.models.tasks import ENCODERS
from compat_harness.versions import specifier, within

# The values that a row's `reaches` can have.
ANY_MODEL = "any model"
EARLIER_RELEASES = "earlier releases"

TRAINING = "training"
GENERATION = "generation"


@dataclass(frozen=True)
class Defect:
    """One row of defects.toml, as the doctor reads it."""

    measured: Known  # where a sweep saw it
    reach: Selector  # everywhere that its cause lies, which includes where it was measured

    @property
    def reason(self) -> str:
        """What goes wrong, as it was measured."""
        return self.measured.reason

    @property
    def effect(self) -> str | None:
        """What transformers does wrong, in words that hold wherever the defect reaches."""
        return self.measured.facts.get("effect")

    @property
    def drops(self) -> str | None:
        """The feature that the kernel lacks and transformers silently leaves out, if any."""
        return self.measured.facts.get("drops")

    @property
    def finding(self) -> Mapping[str, Any] | None:
        """How to report a defect that is a pair of packages, in the keys of pairs.toml."""
        return self.measured.facts.get("finding")

    @property
    def is_narrow(self) -> bool:
        """Whether it takes something that few jobs have, and that the doctor cannot see."""
        return bool(self.measured.facts.get("narrow"))

    @property
    def uses(self) -> tuple[str, ...]:
        """What a user must do to meet the defect, such as "training". Any one of them is enough."""
        uses = dict.fromkeys(
            checks.named(name).activity if checks.is_built_in(name) else name
            for name in (pattern.partition(":")[0] for pattern in self.measured.check)
        )
        return tuple(uses) or (ORDINARY_USE,)

    @property
    def gives_wrong_output(self) -> bool:
        """Whether ordinary use of the model silently returns wrong numbers."""
        row = self.measured
        # A row with a `detail` is about one message, not about the numbers.
        is_silent = not {Status.MISMATCH.value, CHANGED}.isdisjoint(row.status) and not row.detail
        return is_silent and ORDINARY_USE in self.uses

    def way_out(self, installed: str | None) -> str | None:
        """Return the range of transformers that follows the defect, or None if it is not mended.

        If it came more than once, that follows the `installed` release's range, or else the last.
        """
        faulty = self.measured.packages.get("transformers", ())
        current = [text for text in faulty if installed and within(installed, text)] or faulty[-1:]
        if not current or within(model_support.newest_release(), current[0]):
            return None
        ends = {clause.operator: clause.version for clause in specifier(current[0])}
        if "<" not in ends and "<=" not in ends:
            return None
        bounds = [ranges.at_least(ends["<"]) if "<" in ends else f">{ends['<=']}"]
        if within(model_support.newest_release(), faulty):  # so an installer would meet it again
            later = specifier(faulty[faulty.index(current[0]) + 1])
            bounds += [ranges.below(clause.version) for clause in later if clause.operator == ">="]
        return ",".join(bounds)

    def was_measured_for(
        self, packages: Mapping[str, str], family: str | Sequence[str], attention: str
    ) -> bool:
        """Say whether a sweep saw the defect with these releases, this family and this path."""
        return any(self.measured.concerns(packages, name, attention) for name in listed(family))


def names_of(model: Model) -> tuple[str, ...]:
    """Return each name by which a row can mean this model.

    These are its family, its own type and that of its text model, and any shipped family of that
    type which stretches its rotary angles in the same way.
    """
    own_type, text_type = model.model_types[0], model.model_types[-1]
    names = [model.family, TYPE_PREFIX + own_type, TYPE_PREFIX + text_type]
    if model.rope_type:
        for name, family in shipped_families().items():
            tiny = models.from_config(name, family.config)
            if (family.model_type, tiny.rope_type) == (text_type, model.rope_type):
                names.append(name)
    return tuple(dict.fromkeys(names))


def matching(
    packages: Mapping[str, str],
    family: str | Sequence[str] = "",
    attention: str = "",
    features: frozenset[str] = frozenset(),
) -> list[Defect]:
    """Return the defects that reach a model of this family, which uses these features.

    `family` may be all the `names_of` a model.
    With only `packages`, the result is the defects that depend on neither the model nor the path.
    """
    return [
        defect
        for defect in all_defects()
        if features.issuperset(defect.measured.features)
        and any(defect.reach.concerns(packages, name, attention) for name in listed(family))
    ]


def touching_job(
    packages: Mapping[str, str], model: Model | None, features: frozenset[str], *, train: bool
) -> list[Defect]:
    """Return the defects that a job can meet on eager or sdpa, and that no verdict on a path tells.

    These lie beside the forward pass, as in `Trainer` or in saving, or else they raise.
    """
    names = names_of(model) if model else ("",)
    found = {
        defect.reason: defect
        for attention in USUAL_PATHS
        for defect in matching(packages, names, attention, features)
    }

    def is_met(use: str) -> bool:
        if use == TRAINING:
            return train
        return model is not None and not (use == GENERATION and _is_encoder(model))

    return [
        defect
        for defect in found.values()
        if any(map(is_met, defect.uses))
        and not (defect.gives_wrong_output or defect.finding)  # which are reported in other ways
        and not defect.measured.facts.get("through_wrapper")
    ]


def _is_encoder(model: Model) -> bool:
    """Say whether a model's type is known to make one pass, and to generate nothing."""
    entry = recipes.index().get(model.model_types[0])
    return entry is not None and entry.task in {task.key for task in ENCODERS}


@cache
def all_defects() -> tuple[Defect, ...]:
    """Return every row, except those that record an intended change."""
    return tuple(Defect(row, _reach_of(row)) for row in shipped_defects() if not row.is_intended)


def _reach_of(row: Known) -> Selector:
    """Widen where a defect was measured by the row's `reaches` and `also_attention`."""
    reaches = listed(row.facts.get("reaches", ()))
    packages = dict(row.packages)
    if EARLIER_RELEASES in reaches:
        earliest_range, *later_ranges = packages["transformers"]
        packages["transformers"] = (_without_lower_bound(earliest_range), *later_ranges)
    return Selector(
        packages=packages,
        family=() if ANY_MODEL in reaches else row.family,  # an empty key matches everything
        attention=(*row.attention, *listed(row.facts.get("also_attention", ()))),
    )


def _without_lower_bound(releases: str) -> str:
    """Return "<4.48" for ">=4.43,<4.48"."""
    clauses = [str(clause) for clause in specifier(releases) if clause.operator not in (">", ">=")]
    return ",".join(clauses)
