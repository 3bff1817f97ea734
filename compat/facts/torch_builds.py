"""torch builds: what one holds, and what the official wheels hold."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from compat.facts import table
from compat_harness.versions import minor, public, release, within


@dataclass(frozen=True)
class TorchBuild:
    """`accelerator` is cuda, cpu, rocm or xpu. `assumption` says what was not read or known."""

    version: str
    accelerator: str = "cpu"
    cuda: str | None = None
    kernels: tuple[str, ...] = ()
    assumption: str | None = None
    problem: str | None = None
    kernels_assumed: bool = False

    @property
    def variant(self) -> str:
        return f"cu{self.cuda.replace('.', '')}" if self.cuda else self.accelerator

    @property
    def backend(self) -> str:
        """The name that uv's `--torch-backend` has for this build, such as "rocm6.4"."""
        return self.version.partition("+")[2] if self.accelerator == "rocm" else self.variant

    @property
    def label(self) -> str:
        return f"{public(self.version)}+{self.variant}"


def _rows() -> list[dict[str, Any]]:
    return list(table("torch_builds")["release"])


def row_of(version: str) -> dict[str, Any] | None:
    return next((row for row in _rows() if minor(row["version"]) == minor(version)), None)


def kernel_names(architectures: str) -> tuple[str, ...]:
    return tuple(
        f"compute_{each.removesuffix('+PTX')}" if each.endswith("+PTX") else f"sm_{each}"
        for each in architectures.split()
    )


def cuda_of_tag(version: str) -> str | None:
    tag = re.search(r"\+.*?cu(\d\d)(\d)", version)
    return f"{tag[1]}.{tag[2]}" if tag else None


def usual_build(version: str, system: str = "linux", cuda: str | None = None) -> TorchBuild:
    """The official build that this version names; without a tag, what `pip install` gives."""
    tag = version.partition("+")[2]
    cuda = cuda or cuda_of_tag(version)
    if other := re.match(r"cpu|rocm|xpu", tag):
        return TorchBuild(version, other[0])
    if not cuda and not tag and system != "linux":
        return TorchBuild(version)
    row = row_of(version)
    if row and (cuda or not tag) and (cuda := cuda or row["default"]) in row["builds"]:
        return TorchBuild(version, "cuda", cuda, kernel_names(row["builds"][cuda]))
    nearest = row or (_rows()[-1] if release(version) > (2, 0) else _rows()[0])
    like = cuda if cuda in nearest["builds"] else nearest["default"]
    assumption = f"torch {version} has the kernels of {nearest['version']} for CUDA {like}"
    kernels = kernel_names(nearest["builds"][like])
    return TorchBuild(version, "cuda", cuda or like, kernels, assumption, kernels_assumed=True)


def official_builds(python: str | None) -> Iterator[TorchBuild]:
    """Newest release first, and within it the default build, then the newest CUDA."""
    for row in reversed(_rows()):
        if python is None or within(python, row["python"]):
            for cuda in dict.fromkeys([row["default"], *reversed(row["builds"])]):
                yield usual_build(row["version"], cuda=cuda)
