"""Findings about packages that do not work side by side."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion

from compat.doctor.model import Finding, Severity
from compat.facts import table
from compat.facts.torch_builds import cuda_of_tag
from compat.machine.packages import is_ml
from compat.machine.snapshot import Snapshot
from compat_harness.versions import minor, public, release, within

ERROR, WARNING, INFO = Severity
# transformers checks these as it is imported.
_ENFORCED = {"huggingface-hub", "tokenizers", "safetensors", "numpy"}
# Distributions that write to one import package, for when no files can be read.
_TWINS = {
    "triton": {"triton": "", "pytorch-triton": "", "triton-nightly": "", "triton-windows": ""},
    "pynvml": {"pynvml": "<12", "nvidia-ml-py": "", "nvidia-ml-py3": ""},
}


def findings(snapshot: Snapshot, *, train: bool) -> list[Finding]:
    unmet = list(_unmet_requirements(snapshot))
    settled = {name for each in unmet if each.severity is ERROR for name in each.moves}
    # Where both speak, the installed metadata is more exact than the table.
    pairs = (each for each in _pairs(snapshot, train) if settled.isdisjoint(each.moves))
    return [*unmet, *pairs, *_torch_floor(snapshot), *_torchvision(snapshot), *_twins(snapshot)]


def _unmet_requirements(snapshot: Snapshot) -> Iterator[Finding]:
    for name, lines in snapshot.requirements.items():
        for line in lines:
            with suppress(InvalidRequirement, InvalidVersion):
                needed = Requirement(line)
                found = snapshot.packages.get(needed.name)
                if found is None and needed.name in (*snapshot.unlisted, "torch"):
                    continue
                if found and needed.specifier.contains(found, prereleases=True):
                    continue
                fatal = name == "transformers" and needed.name in _ENFORCED
                have = f"{found} is installed" if found else "it is not installed"
                # Moving torch to suit a package could cost the GPU; move the package instead.
                moves = (
                    {name: ""} if needed.name == "torch" else {needed.name: str(needed.specifier)}
                )
                yield Finding(
                    "unmet-requirement",
                    ERROR if fatal else WARNING,
                    f"{name} {snapshot.packages.get(name)} requires {line}, but {have}",
                    moves=moves,
                    fatal=fatal,
                )


def _pairs(snapshot: Snapshot, train: bool) -> Iterator[Finding]:
    versions = snapshot.packages
    for row in table("pairs")["pair"]:
        if all(name in versions and within(versions[name], r) for name, r in row["when"].items()):
            named = " with ".join(f"{name} {versions[name]}" for name in row["when"])
            default = WARNING if row.get("training") and not train else ERROR
            yield Finding(
                row["code"],
                Severity(row.get("severity", default)),
                f"{named}: {row['effect']}",
                row.get("fix", ""),
                row.get("move", {}),
                row.get("fatal", False),
            )


def floor(kind: str, transformers: str) -> str:
    """The oldest `torch` or `python` that a transformers release works with."""
    floors = table("pairs")[f"{kind}_floor"]
    return str(next((v for wanted, v in floors.items() if within(transformers, wanted)), "0"))


def _torch_floor(snapshot: Snapshot) -> Iterator[Finding]:
    transformers, torch = snapshot.packages.get("transformers"), snapshot.torch
    if transformers and torch and release(torch.version) < release(floor("torch", transformers)):
        message = (
            f"transformers {transformers} needs torch {floor('torch', transformers)} or later, "
            f"and treats torch {public(torch.version)} as absent"
        )
        yield Finding("torch-too-old", ERROR, message, fatal=True)


def torchvision_for(torch: str) -> str | None:
    """The range of torchvision that is built for this torch."""
    major, number = release(torch)[:2]
    if (major, number) >= (2, 14):
        return ">=0.29"
    return {1: f"==0.{number + 1}.*", 2: f"==0.{number + 15}.*"}.get(major)


def _torchvision(snapshot: Snapshot) -> Iterator[Finding]:
    vision, torch = snapshot.packages.get("torchvision"), snapshot.torch
    if not vision or not torch or not (wanted := torchvision_for(torch.version)):
        return
    built_for = cuda_of_tag(vision)
    # A vendor's own build, such as 0.19.0a0, follows no table.
    if not within(vision, wanted) and not re.search(r"a\d|dev", public(vision)):
        message = f"torchvision {vision} is not built for torch {minor(torch.version)}"
    elif built_for and release(built_for)[0] != release(torch.cuda or "0")[0]:
        message = f"torchvision {vision} is built for another CUDA than torch {torch.label}"
        wanted = f"=={public(vision)}+{torch.variant}"
    else:
        return
    yield Finding(
        "torchvision-skew",
        ERROR,
        f"{message}, so it fails to import",
        moves={"torchvision": wanted},
        # From 4.46, importing any model imports torchvision.
        fatal=within(snapshot.packages.get("transformers", "0"), ">=4.46"),
    )


def _twins(snapshot: Snapshot) -> Iterator[Finding]:
    versions = snapshot.packages
    guessed = {
        module: tuple(
            f"{name}=={versions[name]}"
            for name, wanted in names.items()
            if name in versions and within(versions[name], wanted)
        )
        for module, names in _TWINS.items()
    }
    for module, owners in (snapshot.providers if snapshot.on_disk else guessed).items():
        names = list(dict.fromkeys(owner.partition("==")[0] for owner in owners))
        if len(owners) > 1:
            yield Finding(
                "duplicate-package",
                WARNING if any(map(is_ml, names)) else INFO,
                f"{' and '.join(owners)} each provide `{module}`, and overwrite each other's files",
                f"pip uninstall -y {shlex.join(names)}, then install the one that you want",
            )
