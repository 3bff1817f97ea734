"""Selecting cells by pattern, and the known entries that explain red ones."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterable, Mapping

from compat_harness.cells import Case, Status
from compat_harness.versions import within

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pytest and compat both bring it

SHIPPED_DEFECTS = Path(__file__).parents[1] / "compat" / "facts" / "defects.toml"


@lru_cache(maxsize=4096)
def _globbed(value: str, patterns: tuple[str, ...]) -> bool:
    return not patterns or any(
        value == pattern or fnmatchcase(value.lower(), pattern.lower()) for pattern in patterns
    )


@dataclass(frozen=True)
class Selector:
    """Each key lists alternatives; an empty one matches everything."""

    packages: dict[str, tuple[str, ...]] = field(default_factory=dict)
    family: tuple[str, ...] = ()
    attention: tuple[str, ...] = ()
    dtype: tuple[str, ...] = ()
    check: tuple[str, ...] = ()

    def matches(self, packages: Mapping[str, str], case: Case) -> bool:
        return (
            _globbed(case.dtype, self.dtype)
            and _globbed(case.check, self.check)
            and self.concerns(packages, case.family, case.attention)
        )

    def concerns(self, packages: Mapping[str, str], family: str, attention: str) -> bool:
        is_named = _globbed(family, self.family) and _globbed(attention, self.attention)
        return is_named and self.admits(packages)

    def admits(self, packages: Mapping[str, str]) -> bool:
        return all(
            name in packages and within(packages[name], patterns)
            for name, patterns in self.packages.items()
        )


@dataclass(frozen=True)
class Known(Selector):
    reason: str = ""
    status: tuple[str, ...] = (Status.MISMATCH.value,)
    detail: tuple[str, ...] = ()
    device: tuple[str, ...] = ()
    features: tuple[str, ...] = ()  # what a real checkpoint must use for a shipped defect to bite

    def expects(self, packages: Mapping[str, str], case: Case, device: str) -> bool:
        return _globbed(device, self.device) and self.matches(packages, case)

    def explains(self, status: Status, detail: str) -> bool:
        # A refusal or a conflict is not red, but an entry that names it accepts it for the gate.
        named = status in (Status.UNSUPPORTED, Status.UNRESOLVABLE) and status.value in self.status
        is_meant = named or (status.is_red and _globbed(status.value, self.status))
        return is_meant and _globbed(detail, self.detail)


def listed(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


@lru_cache(maxsize=None)
def shipped_defects() -> tuple[Known, ...]:
    return tuple(
        Known(
            reason=table.pop("reason"),
            packages={name: listed(value) for name, value in table.pop("packages").items()},
            **{key: listed(value) for key, value in table.items() if key != "source"},
        )
        for table in tomllib.loads(SHIPPED_DEFECTS.read_text(encoding="utf-8"))["known"]
    )


def reason_for(expected: Iterable[Known], status: Status, detail: str) -> str | None:
    return next((entry.reason for entry in expected if entry.explains(status, detail)), None)
