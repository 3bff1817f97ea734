"""Says which cells each release of transformers is to have in the history.

The packages, the shipped families and the first release come from `matrices/history.toml`.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

from packaging.specifiers import InvalidSpecifier

from compat.environments.spec import FLASH_ATTN
from compat.errors import InputError
from compat.index.selection import Release
from compat.matrix.loading import Matrix
from compat_harness import checks
from compat_harness.cells import DEFAULT_PATH, FLASH_2, USUAL_PATHS, Case, Status
from compat_harness.grid import Grid
from compat_harness.known import Selector
from compat_harness.models.families import TYPE_PREFIX, built_in, names_matching, shipped_families
from compat_harness.versions import is_version, minor, specifier
from tools.history import sources
from tools.history.folder import PACKAGE, Slot
from tools.history.sources import Wheels

MATRIX = "history"
LAST_PATCHES = "last"
EARLIER_PATCHES = "earlier"
_TYPE_CHECKS_ON_BOTH_PATHS = ("forward", "parity")
_TYPE_CHECKS_ON_DEFAULT_PATH = ("causal", "loss", "generate", "decoding", "roundtrip", "processor")


class Part(str, Enum):
    """One of the three parts of a release's plan.

    - `shipped`: every check on the shipped families, on eager and sdpa. Every release has it.
    - `types`: a few checks on each model type that the release has. The last patch of a minor has
      every type. An earlier patch has those whose own source files differ from the last patch's.
    - `flash`: the shipped families on each release of flash-attn. Only a last patch has it.
    """

    SHIPPED = "shipped"
    TYPES = "types"
    FLASH = "flash"

    @classmethod
    def of(cls, case: Case) -> "Part":
        """Return the part that a case belongs to."""
        if case.attention == FLASH_2:
            return cls.FLASH
        return cls.SHIPPED if case.family in shipped_families() else cls.TYPES


@dataclass(frozen=True)
class Scope:
    """The share of the plan that a command is about. An empty field leaves nothing out."""

    parts: tuple[Part, ...] = ()
    releases: tuple[str, ...] = ()  # versions, ranges, `LAST_PATCHES` or `EARLIER_PATCHES`
    families: tuple[str, ...] = ()  # names or globs
    checks: tuple[str, ...] = ()


class Plan:
    """The cells that the history is to have, as far as they lie in a scope."""

    def __init__(
        self, matrix: Matrix, published: Iterable[Release], wheels: Wheels, scope: Scope
    ) -> None:
        self.matrix = matrix
        self.wheels = wheels
        self._scope = scope
        self._selector = Selector(family=scope.families, check=scope.checks)
        wanted = [specifier(entry) for entry in matrix.settings.packages[PACKAGE]]
        stable = [release for release in published if not release.version.is_prerelease]
        listed = [
            release for release in stable if any(release.version in allowed for allowed in wanted)
        ]
        self.all_releases = [
            str(version) for version in sorted(release.version for release in listed)
        ]
        # A yanked release runs too, but it stands for its minor only if all the others are yanked.
        by_rank = sorted(listed, key=lambda release: (not release.yanked, release.version))
        self._last_patches = {
            minor(str(release.version)): str(release.version) for release in by_rank
        }

    @cached_property
    def releases(self) -> list[str]:
        """Return the releases in the scope, oldest first."""
        chosen = {name for entry in self._scope.releases for name in self._releases_named(entry)}
        return [name for name in self.all_releases if name in chosen or not chosen]

    def _releases_named(self, entry: str) -> list[str]:
        if entry in (LAST_PATCHES, EARLIER_PATCHES):
            wants_last = entry == LAST_PATCHES
            return [name for name in self.all_releases if self.is_last_patch(name) == wants_last]
        return releases_matching(entry, self.all_releases)

    def is_last_patch(self, release: str) -> bool:
        """Say whether a release is the one that stands for its minor."""
        return self._last_patches[minor(release)] == release

    def most_useful_first(self) -> list[str]:
        """Return the releases in the order that tells the most if the work is cut short.

        The last patches come first, from coarse to fine. Then come the first patches, which hold
        most of the faults that a later patch mends, and then those in between.
        """
        last = [name for name in self.releases if self.is_last_patch(name)]
        earlier = [name for name in self.releases if not self.is_last_patch(name)]
        first = [name for name in earlier if name.endswith(".0")]
        between = [name for name in earlier if name not in first]
        return [*coarse_to_fine(last), *coarse_to_fine(first), *coarse_to_fine(between)]

    def fetch_wheels(self) -> None:
        """Download the wheels from which the `types` part is planned, if that is in the scope."""
        if self.includes(Part.TYPES):
            last_patches = [self._last_patches[minor(name)] for name in self.releases]
            self.wheels.fetch(dict.fromkeys([*self.releases, *last_patches]))

    def slots(self, release: str) -> list[Slot]:
        """Return a release's planned cells, family by family. Some are on `DEFAULT_PATH`."""
        slots = list(self._shipped_slots) if self.includes(Part.SHIPPED) else []
        if self.includes(Part.TYPES):
            for family, of_family in self._type_slots.items():
                if self._has_type(release, family):
                    slots += of_family
        if self.includes(Part.FLASH) and self.is_last_patch(release):
            slots += self._flash_slots
        return slots

    def require_cells(self) -> None:
        """Raise if the scope names a check or a family that selects nothing, as a typo would."""
        cases = [slot.case for slot in (*self._shipped_slots, *self._flash_slots)]
        cases += [slot.case for slots in self._type_slots.values() for slot in slots]
        selectors = {name: Selector(check=(name,)) for name in self._scope.checks}
        selectors |= {name: Selector(family=(name,)) for name in self._scope.families}
        for name, selector in selectors.items():
            if not any(map(selector.selects_case, cases)):
                raise InputError(f'"{name}" selects no cell of the history')

    def includes(self, part: Part) -> bool:
        """Say whether a part is in the scope."""
        return part in self._scope.parts or not self._scope.parts

    def _has_type(self, release: str, family: str) -> bool:
        contents = self.wheels.contents(release)
        if sources.model_type_of(family) not in contents.folders:
            return False
        if self.is_last_patch(release):
            return True
        last_patch = self.wheels.contents(self._last_patches[minor(release)])
        return bool(sources.changed_own_files(family, contents, last_patch))

    @cached_property
    def _shipped_slots(self) -> list[Slot]:
        cases = self._cases(self.matrix.settings.families, USUAL_PATHS, [checks.ALL])
        return [Slot(case) for case in cases]

    @cached_property
    def _flash_slots(self) -> list[Slot]:
        cases = self._cases(self.matrix.settings.families, [FLASH_2], checks.DEFAULT_CHECKS)
        flash_releases = self.matrix.settings.packages.get(FLASH_ATTN, ())
        return [Slot(case, flash) for flash in flash_releases for case in cases]

    @cached_property
    def _type_slots(self) -> dict[str, list[Slot]]:
        on_default_path = [
            name for name in _TYPE_CHECKS_ON_DEFAULT_PATH if checks.is_built_in(name)
        ]
        slots = {}
        for family in names_matching(f"{TYPE_PREFIX}*", self.matrix.folder):
            cases = self._cases([family], USUAL_PATHS, _TYPE_CHECKS_ON_BOTH_PATHS)
            cases += self._cases([family], [DEFAULT_PATH], on_default_path)
            if cases:
                slots[family] = [Slot(case) for case in cases]
        return slots

    def _cases(
        self, names: Sequence[str], paths: Sequence[str], check_names: Sequence[str]
    ) -> list[Case]:
        families = {name: built_in(name, self.matrix.folder) for name in names}
        cases = Grid(families, paths, self.matrix.settings.dtypes).cases(check_names)
        return list(filter(self._selector.selects_case, cases))


def releases_matching(entry: str, releases: Sequence[str]) -> list[str]:
    """Return the releases that an exact version or a range selects. Raise if there is none."""
    try:
        wanted = specifier(f"=={entry}" if is_version(entry) else entry)
    except InvalidSpecifier:
        raise InputError(f'"{entry}" is neither a version nor a range, such as ">=5"') from None
    if found := [name for name in releases if name in wanted]:
        return found
    raise InputError(f'no release of {PACKAGE} in the history matches "{entry}"')


def coarse_to_fine(releases: Sequence[str]) -> list[str]:
    """Return the newest and the oldest, and then the middle of each gap, the widest first."""
    if not releases:
        return []
    positions = [len(releases) - 1, 0]
    gaps = deque([(0, len(releases) - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            positions.append(middle)
            gaps += [(middle, high), (low, middle)]
    return [releases[position] for position in dict.fromkeys(positions)]


def planned_slot(stored: Slot) -> Slot:
    """Return the slot as the plan has it, which for most checks of a type is on `DEFAULT_PATH`."""
    if Part.of(stored.case) is Part.TYPES and stored.case.check not in _TYPE_CHECKS_ON_BOTH_PATHS:
        return Slot(replace(stored.case, attention=DEFAULT_PATH))
    return stored


def deciding_slot(case: Case) -> Slot:
    """Return the slot of the cell that tells which path is a model's default in a release."""
    return Slot(replace(case, attention="sdpa", check="forward"))


def where_stored(slot: Slot, statuses: Mapping[Slot, Status]) -> Slot | None:
    """Return a planned slot with its real path, or None if the cell that tells it has not run.

    This is the harness's own rule: the default is sdpa, unless the release declines that.
    """
    if slot.case.attention != DEFAULT_PATH:
        return slot
    on_sdpa = statuses.get(deciding_slot(slot.case))
    if on_sdpa is None:
        return None
    return Slot(replace(slot.case, attention="eager" if on_sdpa is Status.UNSUPPORTED else "sdpa"))
