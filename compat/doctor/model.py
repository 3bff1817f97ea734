"""What the doctor is asked, and what it answers."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from compat.facts.attention import Call, Standing
from compat.facts.models import Model
from compat.machine.snapshot import Gpu, Snapshot
from compat_harness.versions import within

USUAL_HEAD_DIM = 128


@dataclass(frozen=True)
class Workload:
    """`dtype` and `head_dim` override the model's; `features` add to its own."""

    model: Model | None = None
    dtype: str | None = None
    head_dim: int | None = None
    features: frozenset[str] = frozenset()
    train: bool = False

    @property
    def known_head_dim(self) -> int | None:
        return self.head_dim or (self.model.head_dim if self.model else None)

    @property
    def needs(self) -> frozenset[str]:
        own = self.model.features if self.model else frozenset()
        return self.features | (own if self.train else own - {"dropout"})

    def dtype_on(self, gpu: Gpu | None) -> str:
        """The checkpoint's own dtype where the device has it, else the nearest that works."""
        saved = self.model.dtype if self.model else None
        if self.dtype or gpu is None or saved == "float32":
            return self.dtype or "float32"
        if within(gpu.capability or "7.5", ">=8"):  # for an unknown GPU, float16 is the safer
            return saved or "bfloat16"
        overflows = self.model is not None and self.model.is_listed("overflows_float16")
        return "float32" if overflows or within(gpu.capability or "8", "<5.3") else "float16"

    def call_on(self, gpu: Gpu | None, system: str) -> Call:
        return Call(
            capability=gpu.capability if gpu else None,
            dtype=self.dtype_on(gpu),
            head_dim=self.known_head_dim or USUAL_HEAD_DIM,
            uneven=self.model is not None and self.model.uneven and not self.head_dim,
            features=self.needs,
            train=self.train,
            system=system,
        )


@dataclass(frozen=True)
class Reason:
    """One with the standing `runs` is a remark. `in_transformers` ones a probe cannot test."""

    standing: Standing
    text: str
    fix: str | None = None
    in_transformers: bool = False


@dataclass(frozen=True)
class Verdict:
    """`reasons` has the deciding one first."""

    path: str
    status: Standing
    reasons: tuple[Reason, ...]
    fix: str | None = None
    evidence: Literal["predicted", "measured"] = "predicted"

    @property
    def reason(self) -> str:
        return "; ".join(each.text for each in self.reasons) or "no rule refuses it"


class Severity(str, Enum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Finding:
    """`moves` maps packages to the ranges that mend it. A `fatal` one stops transformers."""

    code: str
    severity: Severity
    message: str
    fix: str = ""
    moves: dict[str, str] = field(default_factory=dict)
    fatal: bool = False
    removes: str | None = None


@dataclass(frozen=True)
class Recommendation:
    """What to pass to `from_pretrained`."""

    attn_implementation: str
    dtype: str


@dataclass(frozen=True)
class Answer:
    """For one GPU, or for the CPU. `recommended` holds once the diagnosis's `install` has run."""

    gpu: Gpu | None
    dtype: str
    verdicts: tuple[Verdict, ...]
    recommended: Recommendation | None
    arguments: str | None

    def verdict(self, path: str) -> Verdict:
        return next(each for each in self.verdicts if each.path == path)


@dataclass(frozen=True)
class Diagnosis:
    snapshot: Snapshot
    workload: Workload
    answers: tuple[Answer, ...]
    findings: tuple[Finding, ...]
    install: str | None
    assumptions: tuple[str, ...]
