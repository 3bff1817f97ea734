"""Finds a matrix file, reads it, and reports all its problems at once."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from pydantic import BaseModel, ValidationError

from compat.environments import refs
from compat.errors import InputError, unknown
from compat.facts import tomllib
from compat.files import read_text
from compat.matrix.schema import ExcludeEntry, Install, KnownEntry, ProjectTable, Settings
from compat.releases.sources import Sources

LOCAL_FILE = "compat.toml"
STARTER = Path(__file__).with_name("starter.toml")
_LIMIT_MB = 1
_PACKAGE = Path(__file__).parents[1]
# A checkout keeps the shipped matrices beside the package; a wheel, inside it.
_SHIPPED = (_PACKAGE.parent / "matrices", _PACKAGE / "matrices")
_TABLES: dict[object, type[BaseModel]] = {
    "install": Install,
    "project": ProjectTable,
    "exclude": ExcludeEntry,
    "known": KnownEntry,
}
_PLAIN_WORDS = {
    "missing": "is required",
    "tuple_type": "must be a list; a list of tables is headed with double brackets",
    "dict_type": "must be a table",
    "model_type": "must be a table",
}


@dataclass(frozen=True)
class Overrides:
    """What the command line puts in place of the matrix's own values."""

    pins: Sequence[str] = ()
    keys: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Matrix:
    name: str
    path: Path
    settings: Settings
    overridden: frozenset[str] = frozenset()
    addresses: Mapping[str, str] = field(default_factory=dict)  # of packages taken from a ref

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    @property
    def is_shipped(self) -> bool:
        """Whether it was named as one of compat's own, and not by its path."""
        return not Path(self.name).exists()

    def pinned(self, versions: Mapping[str, str]) -> "Matrix":
        """The same matrix, with one exact version for each of these packages."""
        packages = {**self.settings.packages, **{name: (v,) for name, v in versions.items()}}
        return self.with_axes(packages, versions)

    def with_axes(self, packages: Mapping[str, tuple[str, ...]], moved: Iterable[str]) -> "Matrix":
        settings = self.settings.model_copy(update={"packages": dict(packages)})
        return replace(self, settings=settings, overridden=self.overridden | set(moved))

    @property
    def sources(self) -> Sources:
        install = self.settings.install
        return Sources(install.index, install.find_links, install.torch_backend)


def load(name: str | None, overrides: Overrides | None = None) -> Matrix:
    """`name` is a file or a shipped matrix; without one, `compat.toml`, else `default`."""
    name = name or (LOCAL_FILE if Path(LOCAL_FILE).is_file() else "default")
    path = _find(name)
    try:
        document = tomllib.loads(read_text(path, _LIMIT_MB))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{name}: not valid TOML: {error}") from error
    if not document:
        raise InputError(f"{name}: is empty; `compat init` writes a starter matrix")
    folder = path.absolute().parent
    settings = _validate(document, name, folder)
    if overrides is None:
        return Matrix(name, path, settings)
    pins, addresses = parse_pins(overrides.pins)
    keys = {key: value for key, value in overrides.keys.items() if value is not None}
    if "families" in keys:
        keys["families"] = [_from_here(each, settings) for each in keys["families"]]
    changed = {**document, **keys, "packages": {**settings.packages, **pins}}
    settings = _validate(changed, "command line", folder)
    matrix = Matrix(name, path, settings, frozenset([*keys, *pins]))
    for package, address in addresses.items():
        ref = refs.settle(package, address, matrix.sources)
        matrix = matrix.pinned({package: ref.version})
        matrix = replace(matrix, addresses={**matrix.addresses, package: ref.address})
    return matrix


def _find(name: str) -> Path:
    shipped = {path.stem: path for folder in _SHIPPED for path in folder.glob("*.toml")}
    path = Path(name)
    if name.lower() in shipped and not path.is_file():
        return shipped[name.lower()]
    if not path.exists():
        raise InputError(f"{name}: no such file; the shipped matrices are: {', '.join(shipped)}")
    return path / LOCAL_FILE if path.is_dir() else path


def parse_pins(pins: Sequence[str]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The axis entries of each `PACKAGE==VERSION`, and the address of each `PACKAGE @ ADDRESS`."""
    parsed: dict[str, list[str]] = {}
    addresses: dict[str, str] = {}
    for pin in pins:
        if direct := re.fullmatch(r"\s*(\w[\w.-]*)\s*@\s*([a-z+]+://\S+)\s*", pin):
            addresses[canonicalize_name(direct[1])] = direct[2]
            continue
        name, separator, version = pin.partition("==")
        if not separator:
            raise InputError(f'"{pin}": write it as PACKAGE==VERSION, or "PACKAGE @ git+URL@REF"')
        parsed.setdefault(canonicalize_name(name.strip()), []).append(version)
    return parsed, addresses


def _from_here(family: str, settings: Settings) -> str:
    """A folder named on the command line is relative to the shell, not to the matrix."""
    is_new_folder = family not in settings.families and "/" in family and Path(family).is_dir()
    return str(Path(family).absolute()) if is_new_folder else family


def _validate(document: dict[str, Any], name: str, folder: Path) -> Settings:
    try:
        return Settings.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        problems = (f"{name}: {_describe(problem)}" for problem in error.errors())
        raise InputError("\n".join(problems)) from error


def _describe(problem: Mapping[str, Any]) -> str:
    steps = [step for step in problem["loc"] if step != "[key]"]
    where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    if problem["type"] == "extra_forbidden":
        table = _TABLES.get(steps[0], Settings) if len(steps) > 1 else Settings
        message = unknown("key", steps[-1], table.model_fields)
    else:
        message = _PLAIN_WORDS.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    return f"{where.lstrip('.')}: {message}" if where else message
