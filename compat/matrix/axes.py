"""Turns the matrix's package axes into combinations of exact versions."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from itertools import product

from packaging.version import Version

from compat.errors import InputError, UnavailableError
from compat.matrix.values import CONTEMPORARY, INSTALLED, LATEST, is_exact
from compat.releases import selection
from compat.releases.selection import Release
from compat_harness.versions import specifier

MAX_ENVIRONMENTS = 5000


@dataclass(frozen=True)
class Combination:
    pins: dict[str, str]
    borrowed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Axes:
    """`releases` and `installed` are called only for entries that are not exact."""

    entries: Mapping[str, tuple[str, ...]]
    releases: Callable[[str], list[Release]]
    installed: Callable[[str], str]

    def combinations(self) -> list[Combination]:
        expanded = {name: self._expand(name) for name in self.entries}
        if (count := math.prod(map(len, expanded.values()))) > MAX_ENVIRONMENTS:
            raise InputError(f"packages: {count} environments; the limit is {MAX_ENVIRONMENTS}")
        unique: dict[tuple[str, ...], Combination] = {}
        for choice in product(*expanded.values()):
            combination = self._settle(dict(zip(expanded, choice, strict=True)))
            unique.setdefault(tuple(combination.pins.values()), combination)
        return list(unique.values())

    def _expand(self, name: str) -> list[str]:
        return list(
            dict.fromkeys(v for entry in self.entries[name] for v in self._pick(name, entry))
        )

    def _pick(self, name: str, entry: str) -> Iterator[str]:
        if entry in (CONTEMPORARY, INSTALLED) or is_exact(entry):
            yield entry
            return
        wanted = specifier("*" if entry == LATEST else entry)
        picked = selection.newest_patches(wanted, self.releases(name))
        if not picked:
            raise InputError(f'packages.{name}: no release matches "{entry}"')
        yield from (str(each.version) for each in (picked[-1:] if entry == LATEST else picked))

    def _settle(self, choice: dict[str, str]) -> Combination:
        borrowed = tuple(name for name, entry in choice.items() if entry == INSTALLED)
        pins = {**choice, **{name: self.installed(name) for name in borrowed}}
        for name, entry in choice.items():
            if entry == CONTEMPORARY:
                pins[name] = self._contemporary(name, pins["transformers"])
        return Combination(pins, borrowed)

    def _contemporary(self, name: str, transformers: str) -> str:
        dates = {each.version: each.published for each in self.releases("transformers")}
        version = Version(Version(transformers).public)
        if Version(transformers).local:  # built from a git ref, so it is today's
            dates.setdefault(version, date.max)
        if version not in dates:
            raise InputError(
                f'packages.{name}: "{CONTEMPORARY}" needs the date of transformers '
                f"{transformers}, and the index has no such release"
            )
        if (day := dates[version]) is None:
            raise UnavailableError(
                f'the package index gives no upload dates, which "{CONTEMPORARY}" needs; '
                f"pin {name} exactly"
            )
        release = selection.newest_on(day, self.releases(name))
        if release is None:
            raise InputError(
                f"packages.{name}: had no release on {day}, the day of transformers {transformers}"
            )
        return str(release.version)
