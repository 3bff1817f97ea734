"""The attention paths, and the rules by which each refuses a call."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from typing import Any

from packaging.version import InvalidVersion, Version

from compat.facts import table
from compat.facts.torch_builds import kernel_names
from compat_harness.versions import within

FEATURES = (
    "sliding_window", "alibi", "softcap", "sinks", "gqa",
    "attn_mask", "dropout", "paged_kv", "deterministic",
)  # fmt: skip


class Standing(str, Enum):
    """In order: of several that apply, the first is the verdict."""

    UNSUPPORTED = "unsupported"
    WRONG_OUTPUT = "wrong-output"
    BROKEN = "broken"
    UNKNOWN = "unknown"
    MISSING = "missing"
    RUNS = "runs"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Call:
    """What a kernel is asked to do, and where. `capability` is None on a CPU."""

    capability: str | None
    dtype: str
    head_dim: int
    uneven: bool = False
    features: frozenset[str] = frozenset()
    train: bool = False
    system: str = "linux"


@dataclass(frozen=True)
class Rule:
    reason: str
    status: str = Standing.UNSUPPORTED.value
    dropped_in: str | list[str] | None = None
    version: str | list[str] = ""
    before: str | None = None
    capability: str | list[str] | None = None
    head_dim: str | list[str] = ""
    dtype: list[str] | None = None
    system: list[str] | None = None
    features: list[str] = field(default_factory=list)
    unaligned: int | None = None
    uneven: bool | None = None
    train: bool | None = None
    cpu: bool | None = None

    def applies(self, version: str, call: Call) -> bool:
        return (
            call.features.issuperset(self.features)
            and self.uneven in (None, call.uneven)
            and self.train in (None, call.train)
            and self.cpu in (None, call.capability is None)
            and call.dtype in (self.dtype or [call.dtype])
            and call.system in (self.system or [call.system])
            and not (self.unaligned and call.head_dim % self.unaligned == 0)
            and within(version, self.version)
            and within(call.head_dim, self.head_dim)
            and (self.before is None or _is_before(version, self.before))
            and (
                self.capability is None
                or (call.capability is not None and within(call.capability, self.capability))
            )
        )


def _is_before(version: str, limit: str) -> bool:
    try:
        return Version(version) < Version(limit)
    except InvalidVersion:
        return False


@dataclass(frozen=True)
class AttentionPath:
    name: str
    package: str
    rules: tuple[Rule, ...]
    source: str = ""
    cpu: bool = False
    provides: str = ""
    usual: str = ""
    newest: str = ""
    kernels: dict[str, str] = field(default_factory=dict)
    install: str | None = None
    note: str | None = None

    def refusals(self, version: str, call: Call) -> Iterator[Rule]:
        return (rule for rule in self.rules if rule.applies(version, call))

    def usual_kernels(self, version: str) -> tuple[str, ...]:
        lists = (text for wanted, text in self.kernels.items() if within(version, wanted))
        return kernel_names(next(lists, ""))


@cache
def paths() -> dict[str, AttentionPath]:
    rows: dict[str, Any] = table("attention")
    newest_torch = table("torch_builds")["release"][-1]["version"]
    found = {}
    for name, row in rows.items():
        parent = rows.get(row.get("inherits"), {"rules": []})
        fields = {
            **parent,
            **row,
            "rules": tuple(Rule(**r) for r in row["rules"] + parent["rules"]),
        }
        fields.pop("inherits", None)
        if fields["package"] == "torch":
            fields.update(usual=newest_torch, newest=newest_torch)
        found[name] = AttentionPath(name, **fields)
    return found
