"""Says what an answer does not cover: what was asked and not checked, and what was assumed."""

from collections.abc import Iterator, Sequence

from compat.doctor.fix_search import Repair
from compat.doctor.model import USUAL_HEAD_DIM, Answer, Finding, Workload
from compat.doctor.situation import Situation
from compat.facts import memory, model_support
from compat.facts.attention import PathStatus, paths
from compat.machine.binaries import COMPILED
from compat.machine.snapshot import Snapshot
from compat_harness.versions import release


def unchecked(answer: Answer, situation: Situation, findings: Sequence[Finding]) -> tuple[str, ...]:
    """Return what the recommendation for one device leaves open, each in a few words."""
    snapshot, model = situation.snapshot, situation.workload.model
    gaps = [finding.unchecked for finding in findings if finding.unchecked]
    if snapshot.is_torch_assumed and not snapshot.on_disk:
        gaps.append("torch")
    gaps += snapshot.unread
    if answer.memory and answer.memory.fits is None:
        is_close = answer.memory.needed_mib and answer.memory.available_mib
        gaps.append("memory, which is too close to say" if is_close else "memory")
    needs_own_code = any(finding.code.startswith("model-needs") for finding in findings)
    if model and model.remote_code and needs_own_code:
        gaps.append("the model's own code")
    if answer.recommended:
        path = paths()[answer.recommended.attn_implementation]
        if path.package in _unread_binaries(snapshot):
            gaps.append(f"whether {path.package} loads")
        if not gaps and situation.verdict(path.name).status is PathStatus.UNKNOWN:
            gaps.append("whether it runs")
    return tuple(dict.fromkeys(gaps))


def assumptions(snapshot: Snapshot, workload: Workload, repair: Repair) -> Iterator[str]:
    """Yield everything that the answer takes for granted."""
    yield from snapshot.assumptions
    if snapshot.torch and snapshot.torch.assumption:
        yield snapshot.torch.assumption
    if "torch" in repair.moves and repair.after.torch and repair.after.torch.assumption:
        yield repair.after.torch.assumption
    for package in _unread_binaries(snapshot):
        yield f"{package} was built for this torch"
    if workload.known_head_dim is None:
        yield f"the head dim is {USUAL_HEAD_DIM}"
    if workload.model is None:
        return
    if workload.lora:
        yield f"LoRA has rank {memory.LORA_RANK}"
    installed, newest = snapshot.packages.get("transformers"), model_support.newest_release()
    if not installed:
        yield f"transformers is {newest}"
    elif release(installed)[:2] > release(newest)[:2]:
        yield f"transformers {installed} has no defect that {newest} lacks"


def _unread_binaries(snapshot: Snapshot) -> list[str]:
    """Return the attention packages whose binaries were not read. An unlisted one has none."""
    compiled = COMPILED.keys() & snapshot.packages.keys()
    return sorted(compiled - {*snapshot.extensions, *snapshot.unlisted})
