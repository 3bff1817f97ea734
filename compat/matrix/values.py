"""The kinds of value in a matrix file, each with its validation."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
)

from compat.errors import unknown
from compat.facts import gpus, table
from compat.facts.models import dtype_named
from compat.machine.model_config import HUB_ID
from compat_harness.cells import ATTENTION_PATHS, DTYPES, Status
from compat_harness.checks import check_names
from compat_harness.families import CONFIG, shipped_as, shipped_families
from compat_harness.versions import specifier

LATEST, CONTEMPORARY, INSTALLED = "latest", "contemporary", "installed"


def _text(value: Any) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        raise ValueError("is a number; put it in quotes, since TOML reads 4.40 as 4.4")
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be text in quotes, and not empty")
    return value.strip()


def _one_of(kind: str, choices: Collection[str], *, globs: bool = False) -> Callable[[str], str]:
    def validate(value: str) -> str:
        name = dtype_named(value) or value.lower()
        if name not in choices and not (globs and re.search(r"[*?\[]", name)):
            raise ValueError(unknown(kind, value, choices))
        return name

    return validate


def _not_empty(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("is empty; give at least one value, or leave the key out")
    return values


def _package_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", value, re.ASCII):
        raise ValueError(f'"{value}" is not a package name')
    return canonicalize_name(value)


def is_exact(entry: str) -> bool:
    try:
        Version(entry)
    except InvalidVersion:
        return False
    return True


def _exact(value: str) -> str:
    if not is_exact(value):
        raise ValueError(f'"{value}" is not a version')
    return value


def _version_pattern(value: str) -> str:
    try:
        specifier(value)
    except InvalidSpecifier:
        raise ValueError(f'"{value}" is not a version, or a range such as ">=4.40,<5"') from None
    return value


def _axis_entry(value: str) -> str:
    if is_exact(exact := value.removeprefix("==").strip()):
        return str(Version(exact))
    if value.isalpha():
        return _one_of("keyword", (LATEST, CONTEMPORARY, INSTALLED))(value)
    return _version_pattern(value)


def _beside_matrix(value: str, info: ValidationInfo) -> Path:
    try:
        path = Path((info.context or {}).get("folder", "."), Path(value).expanduser())
        path.exists()
    except (OSError, RuntimeError) as error:  # too long, forbidden, or under an unknown ~user
        raise ValueError(f'"{value}" cannot be read as a path') from error
    return path


def _family(value: str, info: ValidationInfo) -> str:
    if shipped_as(value, Path((info.context or {}).get("folder", "."))):
        return value.lower()
    folder = _beside_matrix(value, info)
    if (folder / CONFIG).is_file() or (HUB_ID.fullmatch(value) and not folder.is_dir()):
        return value
    if folder.is_dir() or re.search(r"[/\\]", value):
        raise ValueError(f'"{value}" is neither a Hub id nor a folder with a {CONFIG}')
    raise ValueError(unknown("family", value, shipped_families()))


def _family_pattern(value: str, info: ValidationInfo) -> str:
    """A typo here would silently match nothing. Hub ids and folders are taken as they are."""
    if re.search(r"[/\\]", value) or _beside_matrix(value, info).is_dir():
        return value
    return _one_of("family", shipped_families(), globs=True)(value)


def _location(value: str, info: ValidationInfo) -> str:
    if "://" in value:
        return value
    path = _beside_matrix(value, info).absolute()
    if not path.exists():
        raise ValueError(f'"{value}" is neither an address nor a path that exists')
    return path.as_uri()


def _requirement(value: str, info: ValidationInfo) -> str:
    """A path becomes an address, so that it means the same from any folder."""
    path, bracket, extras = value.partition("[")
    if re.match(r"[.~/\\]|[\w.-]+[/\\]|\w:\\", value):
        if not _beside_matrix(path, info).exists():
            raise ValueError(f'"{path}" does not exist')
        return _beside_matrix(path, info).resolve().as_uri() + bracket + extras
    try:
        return str(Requirement(value))
    except InvalidRequirement:
        raise ValueError(f'"{value}" is neither a path, such as ".", nor a requirement') from None


def _test_path(value: str, info: ValidationInfo) -> str:
    if value.startswith("-") or not _beside_matrix(value.partition("::")[0], info).exists():
        raise ValueError(f'"{value}" does not exist')
    return value


def _gpu(value: str) -> str:
    name, capability = gpus.identify(value)
    if capability is None:
        raise ValueError(unknown("GPU", value, table("gpus")))
    alias = gpus.alias_of(name)
    return alias if alias in table("gpus") else f"sm_{capability.replace('.', '')}"


def _known_check(value: str) -> str:
    """A built-in check, or the node id of a project's test."""
    return (
        value
        if re.search(r"::|/|\.py", value)
        else _one_of("check", check_names(), globs=True)(value)
    )


def _python(value: str, info: ValidationInfo) -> str:
    if value.startswith("-"):
        raise ValueError(f'"{value}" is not a Python version, such as "3.11", or a path')
    return str(_beside_matrix(value, info).absolute()) if re.search(r"[/\\]", value) else value


Text = Annotated[str, BeforeValidator(_text)]
Package = Annotated[str, AfterValidator(_package_name)]
Location = Annotated[Text, AfterValidator(_location)]
Family = Annotated[Text, AfterValidator(_family)]
Attention = Annotated[Text, AfterValidator(_one_of("attention path", ATTENTION_PATHS))]
Dtype = Annotated[Text, AfterValidator(_one_of("dtype", DTYPES))]
Check = Annotated[Text, AfterValidator(_one_of("check", check_names()))]
AxisEntry = Annotated[Text, AfterValidator(_axis_entry)]

FamilyPattern = Annotated[Text, AfterValidator(_family_pattern)]
VersionPattern = Annotated[Text, AfterValidator(_version_pattern)]
AttentionPattern = Annotated[
    Text, AfterValidator(_one_of("attention path", ATTENTION_PATHS, globs=True))
]
DtypePattern = Annotated[Text, AfterValidator(_one_of("dtype", DTYPES, globs=True))]
CheckPattern = Annotated[Text, AfterValidator(_one_of("check", check_names(), globs=True))]
StatusPattern = Annotated[
    Text, AfterValidator(_one_of("status", [each.value for each in Status], globs=True))
]

Seconds = Annotated[float, Field(gt=0, le=86400, strict=True)]

T = TypeVar("T")
# A list with no repeats. A lone value counts as a list of one.
ListOf = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    AfterValidator(lambda values: tuple(dict.fromkeys(values))),
]
OneOrMore = Annotated[ListOf[T], AfterValidator(_not_empty)]


Gpu = Annotated[Text, AfterValidator(_gpu)]
Python = Annotated[Text, AfterValidator(_python)]
Installable = Annotated[Text, AfterValidator(_requirement)]
TestPath = Annotated[Text, AfterValidator(_test_path)]
KnownCheck = Annotated[Text, AfterValidator(_known_check)]
Device = Annotated[str, AfterValidator(lambda name: "cpu" if name.lower() == "cpu" else _gpu(name))]
Exact = Annotated[Text, AfterValidator(_exact)]
