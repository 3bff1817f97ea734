"""Describes the `--from` and `--to` environments, which are to differ in as little as they can."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.utils import InvalidName, canonicalize_name

from compat.environments.installer import Installer
from compat.environments.resolving import resolve
from compat.environments.spec import FLASH_ATTN, EnvironmentSpec
from compat.errors import InputError, UnavailableError
from compat.index.uv.errors import UnresolvableError
from compat.matrix import loading
from compat.sweep import plan


@dataclass(frozen=True)
class Side:
    """One release of the package under test, and how to build its environment."""

    package: str
    spec: EnvironmentSpec

    @property
    def version(self) -> str:
        return self.spec.pins[self.package]

    @property
    def name(self) -> str:
        """Return a name such as "transformers 4.57.6"."""
        return f"{self.package} {self.version}"

    def at(self, version: str) -> "Side":
        """Return the side with another release of the package, from the index."""
        borrowed = tuple(name for name in self.spec.borrowed if name != self.package)
        pins = {**self.spec.pins, self.package: version}
        return replace(self, spec=replace(self.spec, pins=pins, borrowed=borrowed))

    def with_packages(self, packages: Sequence[str]) -> "Side":
        """Return the side with further packages, at versions that the resolver chooses."""
        wanted = dict.fromkeys([*self.spec.unpinned, *packages])
        unpinned = tuple(name for name in wanted if name not in self.spec.pins)
        return replace(self, spec=replace(self.spec, unpinned=unpinned))

    def like(self, versions: dict[str, str]) -> "Side":
        """Return the side with these versions of the other packages, wherever they fit."""
        from_index = {name: found for name, found in versions.items() if not found.startswith("@")}
        return replace(self, spec=replace(self.spec, preferred=from_index))

    def resolved(self) -> dict[str, str]:
        """Return the version of every package that the side would hold."""
        try:
            return resolve(self.spec, Installer(self.spec.sources, lambda line: None)).packages
        except UnresolvableError as error:
            raise InputError(f"{self.name} cannot be installed with the rest: {error}") from error
        except UnavailableError as error:
            raise UnavailableError(f"{self.name} could not be installed: {error}") from error


def side_for(package: str, version: str, others: Sequence[str]) -> Side:
    """Return the side with this release, the default matrix's torch, and each `--with`."""
    package = _valid_name(package)
    unpinned = [_valid_name(other) for other in others if "=" not in other and "@" not in other]
    pins = [other for other in others if "=" in other or "@" in other]
    entries, addresses = loading.parse_pins(pins)
    named = {*unpinned, *entries, *addresses}
    if package in named:
        raise InputError(f"--with cannot name {package}, which --from and --to choose")
    if FLASH_ATTN in {package, *named}:
        raise InputError(f"{FLASH_ATTN} plays no part here, since the model runs on the CPU")

    matrix = loading.load("default", loading.Overrides([*pins, f"{package}=={version}"]))
    kept = {"torch", *matrix.overridden} - set(unpinned)
    axes = {name: axis for name, axis in matrix.settings.packages.items() if name in kept}
    settings = matrix.settings.model_copy(update={"packages": axes, "attention": ()})
    matrix = replace(matrix, name="command line", settings=settings)
    combinations = plan.combinations_of(matrix)
    if len(combinations) != 1:
        raise InputError("--from, --to and --with each take one version, and no range")
    return Side(package, plan.spec_for(matrix, combinations[0], ())).with_packages(unpinned)


def aligned(before: Side, after: Side) -> tuple[Side, Side]:
    """Return the sides with one version of each other package, where one suits both."""
    # Each side in turn takes what it can from the other, so a bound of either moves both.
    versions = before.like(after.resolved()).resolved()
    return before.like(versions), after.like({**after.spec.preferred, **versions})


def _valid_name(name: str) -> str:
    try:
        return canonicalize_name(name.strip(), validate=True)
    except InvalidName as error:
        raise InputError(f'"{name}": write it as PACKAGE or PACKAGE==VERSION') from error
