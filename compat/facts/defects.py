"""Finds the known upstream defects that reach a user's packages and model.

A *defect* is a row of defects.toml: a fault that a sweep measured, in some releases, for some model
families and attention paths. A sweep uses a row only where it was measured. The doctor also needs
it wherever the same faulty code runs, so a row can say that it *reaches* further. `matching` is the
one place where the doctor compares these rows with what it was asked.

A *sweep* runs checks on real installs. The *doctor* predicts from tables what a machine can run.
The head of defects.toml explains the keys that only the doctor reads, which are a row's `facts`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from compat_harness.cells import Status
from compat_harness.known import Known, Selector, listed, shipped_defects
from compat_harness.versions import specifier

# The values that a row's `reaches` can have.
ANY_MODEL = "any model"
EARLIER_RELEASES = "earlier releases"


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
    def gives_wrong_output(self) -> bool:
        """Whether ordinary use of the model silently returns wrong numbers."""
        row = self.measured
        # A row with a `detail` is about one message, not about the numbers.
        is_silent = Status.MISMATCH.value in row.status and not row.detail
        # Only someone who packs several sequences into a row meets a defect of packing.
        return is_silent and row.check != ("packing",)

    def was_measured_for(self, packages: Mapping[str, str], family: str, attention: str) -> bool:
        """Say whether a sweep saw the defect with these releases, this family and this path."""
        return self.measured.concerns(packages, family, attention)


def matching(
    packages: Mapping[str, str],
    family: str = "",
    attention: str = "",
    features: frozenset[str] = frozenset(),
) -> list[Defect]:
    """Return the defects that reach a model of this family, which uses these features.

    With only `packages`, the result is the defects that depend on neither the model nor the path.
    """
    return [
        defect
        for defect in _defects()
        if features.issuperset(defect.measured.features)
        and defect.reach.concerns(packages, family, attention)
    ]


@cache
def _defects() -> tuple[Defect, ...]:
    return tuple(Defect(row, _reach_of(row)) for row in shipped_defects())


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
