"""Rewrite docs/support.md from the doctor's own tables."""

from pathlib import Path

from compat.doctor import whatif
from compat.doctor.model import Workload
from compat.doctor.situation import Situation
from compat.facts.attention import FEATURES, AttentionPath, Standing, paths
from compat.machine.snapshot import Snapshot

PAGE = Path(__file__).parents[1] / "docs" / "support.md"
_GPUS = ("p100", "v100", "t4", "a100", "rtx4090", "h100", "b200", "rtx5090")
_WORDS = {Standing.RUNS: "yes", Standing.UNKNOWN: "?", Standing.WRONG_OUTPUT: "ignored"}


def _answer(path: AttentionPath, gpu_name: str, workload: Workload) -> str:
    gpu = whatif.absent_gpu(gpu_name)
    pins = {} if path.package == "torch" else {path.package: path.usual}
    snapshot = whatif.apply_overrides(Snapshot("table"), [gpu], pins)
    return _WORDS.get(Situation(snapshot, workload, gpu).verdict(path.name).status, "no")


def _table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def page() -> str:
    every = paths().values()
    workloads = {name: Workload(features=frozenset([name])) for name in FEATURES}
    workloads["backward"] = Workload(train=True)
    by_gpu = _table(
        ["Path", *(f"{name} ({whatif.absent_gpu(name).capability})" for name in _GPUS)],
        [[f"`{p.name}`", *(_answer(p, gpu, Workload()) for gpu in _GPUS)] for p in every],
    )
    by_feature = _table(
        ["Path", *workloads],
        [[f"`{p.name}`", *(_answer(p, "h100", w) for w in workloads.values())] for p in every],
    )
    sources = _table(
        ["Path", "Release shown", "Rules read from"],
        [[f"`{p.name}`", f"{p.package} {p.usual}", p.source or "-"] for p in every],
    )
    return f"""# Support table

`scripts/support_table.py` writes this page from the tables that `compat doctor` uses. Every entry
is predicted from source code; none was measured on a GPU. `?` means that the sources do not say.

## By GPU

A forward pass at head dim 128, in the GPU's best 16-bit type, with a torch build that fits the GPU.

{by_gpu}

## By feature

A direct call on an H100. What transformers passes on for a model is for `compat doctor --model`.

{by_feature}

## Sources

{sources}
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
