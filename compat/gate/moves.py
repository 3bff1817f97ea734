"""Which pins of a matrix can move, to what, and how a move is written back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tomlkit
from packaging.utils import canonicalize_name
from packaging.version import Version

from compat.environments import refs
from compat.errors import InputError, unknown
from compat.files import write_whole
from compat.matrix.loading import Matrix, parse_pins
from compat.matrix.values import LATEST, is_exact
from compat.releases import selection
from compat.releases.index import Index
from compat.releases.selection import Release
from compat_harness.cells import Case
from compat_harness.known import Selector
from compat_harness.versions import specifier


@dataclass(frozen=True)
class Move:
    package: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.package} {self.old} -> {self.new}"


def highest_pin(matrix: Matrix, package: str) -> str:
    """The pin that a bump moves. Lower ones are there to keep old releases tested."""
    axes = matrix.settings.packages
    if package not in axes:
        raise InputError(f"{matrix.name}: {unknown('axis', package, axes or ['none'])}")
    if not (exact := list(filter(is_exact, axes[package]))):
        raise InputError(f"{matrix.name}: packages.{package} has no exact pin to move")
    return max(exact, key=Version)


def requested(matrix: Matrix, targets: Sequence[str]) -> tuple[Matrix, list[Move]]:
    """The moves that `--to` names, and the matrix with the address of any git ref."""
    versions, addresses = parse_pins(targets)
    pins = {package: highest_pin(matrix, package) for package in (*versions, *addresses)}
    moves = []
    for package, (*_, version) in versions.items():
        if not is_exact(version) or Version(version) <= Version(pins[package]):
            raise InputError(f"--to {package}=={version}: name a release after {pins[package]}")
        moves.append(Move(package, pins[package], str(Version(version))))
    for package, address in addresses.items():
        ref = refs.settle(package, address, matrix.sources)
        if Version(ref.version) < Version(pins[package]):
            raise InputError(f"--to: that {package} is {ref.version}, before {pins[package]}")
        matrix = replace(matrix, addresses={**matrix.addresses, package: ref.address})
        moves.append(Move(package, pins[package], ref.version))
    return matrix, moves


def available(
    matrix: Matrix, index: Index, only: Sequence[str], say: Callable[[str], None], *, pre: bool
) -> Iterator[Move]:
    """The move to each package's newest release."""
    axes = matrix.settings.packages
    pinned = [name for name, entries in axes.items() if any(map(is_exact, entries))]
    for package in [canonicalize_name(name) for name in only] or pinned:
        old = highest_pin(matrix, package)
        pin, releases = Version(old), index.releases(package)
        newer = [
            r for r in selection.eligible(releases, pre=pre) if r.version > Version(pin.public)
        ]
        usable = [r for r in newer if not _is_excluded(matrix, package, r)]
        builds = next((r.builds for r in releases if r.version == Version(pin.public)), frozenset())
        builds = frozenset([pin.local]) if pin.local else builds
        # A change from torch's CPU build to its CUDA one is gigabytes, and no mere bump.
        alike = [r for r in usable if not builds or builds & r.builds]
        if usable[-1:] != alike[-1:]:
            say(f"{package} {usable[-1].version} is passed over: it has no +{min(builds)} build.")
        if alike and not _is_floated_to(axes[package], alike[-1]):
            yield Move(package, old, f"{alike[-1].version}" + f"+{pin.local}" * bool(pin.local))


def _is_excluded(matrix: Matrix, package: str, release: Release) -> bool:
    pins, any_cell = {package: str(release.version)}, Case("", "", "", "")
    return any(Selector(**dict(entry)).matches(pins, any_cell) for entry in matrix.settings.exclude)


def _is_floated_to(entries: Iterable[str], release: Release) -> bool:
    """Whether `latest` or a range already runs it."""
    ranges = [
        "*" if e == LATEST else e
        for e in entries
        if e == LATEST or not (e.isalpha() or is_exact(e))
    ]
    return not release.version.is_prerelease and any(
        release.version in specifier(r) for r in ranges
    )


def applied(matrix: Matrix, moves: Iterable[Move]) -> Matrix:
    axes, moves = dict(matrix.settings.packages), list(moves)
    for move in moves:
        axes[move.package] = tuple(move.new if e == move.old else e for e in axes[move.package])
    return matrix.with_axes(axes, [move.package for move in moves])


def write(matrix: Matrix, moves: Iterable[Move]) -> None:
    """Only the versions change: comments, quotes, line endings and any BOM stay."""
    path = matrix.path.resolve()
    text = path.read_bytes().decode("utf-8")
    bom = "\ufeff" * text.startswith("\ufeff")
    document = tomlkit.parse(text.removeprefix(bom))
    table: Any = document["packages"]
    for move in moves:
        key = next(key for key in table if canonicalize_name(key) == move.package)
        is_list = isinstance(table[key], list)
        holder, places = (table[key], range(len(table[key]))) if is_list else (table, [key])
        for place in places:
            entry = holder[place].strip().removeprefix("==").strip()
            if is_exact(entry) and Version(entry) == Version(move.old):
                literal = holder[place].as_string().startswith("'")
                holder[place] = tomlkit.string(
                    holder[place].replace(entry, move.new), literal=literal
                )
    write_whole(path, bom + tomlkit.dumps(document))
