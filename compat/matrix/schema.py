"""The keys of a matrix file, and what each may hold."""

from collections import Counter
from typing import Annotated, Any

from packaging.utils import canonicalize_name
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from compat.errors import unknown
from compat.matrix.values import (
    CONTEMPORARY,
    Attention,
    AttentionPattern,
    AxisEntry,
    Check,
    CheckPattern,
    Device,
    Dtype,
    DtypePattern,
    Family,
    FamilyPattern,
    Gpu,
    Installable,
    KnownCheck,
    ListOf,
    Location,
    OneOrMore,
    Package,
    Python,
    Seconds,
    StatusPattern,
    TestPath,
    Text,
    VersionPattern,
)
from compat_harness.cells import USUAL_PATHS, Status
from compat_harness.checks import DEFAULT_CHECKS
from compat_harness.families import DEFAULT_FAMILIES


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Install(_Table):
    python: Python | None = None
    index: Location | None = None
    find_links: ListOf[Location] = ()
    compile: bool = Field(default=False, strict=True)
    torch_backend: Annotated[Text, AfterValidator(str.lower)] | None = None


class ProjectTable(_Table):
    install: ListOf[Installable] = ()
    tests: ListOf[TestPath] = ()
    env: dict[Annotated[str, Field(pattern=r"^\w+$")], str] = Field(default_factory=dict)
    pytest_args: tuple[str, ...] = ()
    timeout: Seconds | None = None


class _Selector(_Table):
    packages: dict[Package, OneOrMore[VersionPattern]] = Field(default_factory=dict)
    family: OneOrMore[FamilyPattern] = ()
    attention: OneOrMore[AttentionPattern] = ()
    dtype: OneOrMore[DtypePattern] = ()
    check: OneOrMore[CheckPattern] = ()


class ExcludeEntry(_Selector):
    @model_validator(mode="after")
    def _narrows(self) -> "ExcludeEntry":
        if not any(dict(self).values()):
            raise ValueError("is empty, so it would exclude everything")
        return self


class KnownEntry(_Selector):
    check: OneOrMore[KnownCheck] = ()
    reason: Text
    status: OneOrMore[StatusPattern] = (Status.MISMATCH.value,)
    detail: OneOrMore[Text] = ()
    device: OneOrMore[Text] = ()


def _no_twins(packages: Any) -> Any:
    names = Counter(map(canonicalize_name, packages) if isinstance(packages, dict) else ())
    if twins := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"names {twins[0]} twice")
    return packages


def _has_anchor(packages: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    dated = [name for name, entries in packages.items() if CONTEMPORARY in entries]
    if dated and ("transformers" not in packages or "transformers" in dated):
        raise ValueError(f'"{CONTEMPORARY}" needs a transformers axis to take its date from')
    return packages


class Settings(_Table):
    """A whole matrix file."""

    families: ListOf[Family] = DEFAULT_FAMILIES
    attention: OneOrMore[Attention] = USUAL_PATHS
    checks: OneOrMore[Check] = DEFAULT_CHECKS
    dtypes: OneOrMore[Dtype] = ("float32",)
    gpus: ListOf[Gpu] = ()
    timeout: Seconds = 300
    packages: Annotated[
        dict[Package, OneOrMore[AxisEntry]], BeforeValidator(_no_twins), AfterValidator(_has_anchor)
    ] = Field(default_factory=dict)
    install: Install = Install()
    runners: dict[Device, OneOrMore[Text]] = Field(default_factory=dict)
    project: ProjectTable | None = None
    exclude: tuple[ExcludeEntry, ...] = ()
    known: tuple[KnownEntry, ...] = ()

    @model_validator(mode="after")
    def _excludes_name_axes(self) -> "Settings":
        for number, entry in enumerate(self.exclude):
            for name in entry.packages.keys() - self.packages.keys():
                problem = unknown("axis", name, self.packages or ["none: [packages] is empty"])
                raise ValueError(f"exclude[{number}].packages: {problem}")
        return self
