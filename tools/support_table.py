"""Rewrite docs/reference/support.md, the page that shows where each attention path runs.

Run it after changing compat/facts/attention.toml; a test fails until then. Every entry is the
doctor's own verdict on an imagined machine, so the page cannot disagree with the command.
"""

from pathlib import Path

from compat.doctor import whatif
from compat.doctor.model import Workload
from compat.doctor.situation import Situation
from compat.facts.attention import FEATURES, AttentionPath, PathStatus, paths
from compat.machine.snapshot import Snapshot

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "support.md"
_GPUS_SHOWN = ("p100", "v100", "t4", "a100", "rtx4090", "h100", "b200", "rtx5090")
_GPU_FOR_FEATURES = "h100"
# Every other standing reads "no".
_WORDS = {PathStatus.RUNS: "yes", PathStatus.UNKNOWN: "?", PathStatus.WRONG_OUTPUT: "ignored"}


def _entry(path: AttentionPath, gpu_name: str, workload: Workload) -> str:
    """Return the word for whether the usual release of a path serves a workload on a GPU."""
    gpu = whatif.absent_gpu(gpu_name)
    # torch is left unpinned, so that the doctor assumes a build that suits the GPU.
    pins = {} if path.comes_with_torch else {path.package: path.usual}
    snapshot = whatif.apply_overrides(Snapshot("table"), [gpu], pins)
    verdict = Situation(snapshot, workload, gpu).verdict(path.name)
    return _WORDS.get(verdict.status, "no")


def _table_by_gpu() -> str:
    headings = [f"{name} ({whatif.absent_gpu(name).capability})" for name in _GPUS_SHOWN]
    rows = {}
    for path in paths().values():
        rows[path.name] = [_entry(path, gpu_name, Workload()) for gpu_name in _GPUS_SHOWN]
    return _markdown_table(headings, rows)


def _table_by_feature() -> str:
    """Return the table of paths by feature, with one more column for the backward pass."""
    workloads = {feature: Workload(features=frozenset([feature])) for feature in FEATURES}
    workloads["backward"] = Workload(train=True)
    rows = {}
    for path in paths().values():
        rows[path.name] = [
            _entry(path, _GPU_FOR_FEATURES, workload) for workload in workloads.values()
        ]
    return _markdown_table(list(workloads), rows)


def _table_of_sources() -> str:
    rows = {
        path.name: [f"{path.package} {path.usual}", path.source or "-"] for path in paths().values()
    }
    return _markdown_table(["Release shown", "Rules read from"], rows)


def _markdown_table(headings: list[str], entries_by_path: dict[str, list[str]]) -> str:
    """Return a table whose first column names the attention path."""
    header = ["Path", *headings]
    rows = [header, ["---" for _ in header]]
    rows += [[f"`{name}`", *entries] for name, entries in entries_by_path.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def page() -> str:
    """Return the whole text of docs/reference/support.md."""
    return f"""# Support table

`tools/support_table.py` writes this page from the tables that `compat doctor` uses. Every entry
is predicted from source code; none was measured on a GPU. `?` means that the sources do not say.

## By GPU

A forward pass at head dim 128, in the GPU's best 16-bit type, with a torch build that fits the GPU.

{_table_by_gpu()}

## By feature

A direct call on an H100. What transformers passes on for a model is for `compat doctor --model`.

{_table_by_feature()}

## Sources

{_table_of_sources()}
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
