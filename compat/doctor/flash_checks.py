"""Findings about compiled attention packages, and whether flash-attn can be had for this torch."""

import re
from collections.abc import Iterator

from compat.doctor.model import Finding, Severity
from compat.facts import table
from compat.facts.attention import paths
from compat.machine.snapshot import Snapshot
from compat_harness.versions import minor, public, release, within

ERROR, WARNING, INFO = Severity


def load_faults(snapshot: Snapshot, package: str) -> tuple[str, ...]:
    """Why an installed package cannot be used on any GPU."""
    version, torch = snapshot.packages.get(package, ""), snapshot.torch
    if package == "xformers" and within(version, ">=0.0.36"):
        mslk = snapshot.packages.get("mslk", "0" if snapshot.on_disk else "1")
        if not any(release(mslk)):
            return ("has no attention kernels without the mslk from PyTorch's own index",)
    if extension := snapshot.extensions.get(package):
        return extension.faults
    # With no file to read, a prebuilt wheel's name still says what it was built for.
    tag = re.search(r"\+cu(\d\d)\d?torch(\d\.\d+)", version)
    if (
        tag
        and torch
        and (int(tag[1]), tag[2]) != (release(torch.cuda or "0")[0], minor(torch.version))
    ):
        return (f"built for torch {tag[2]} with CUDA {tag[1]}, and this is {torch.label}",)
    return ()


def doubts_from_versions(snapshot: Snapshot, package: str, capability: str) -> Iterator[str]:
    """For a package that is only listed, so that its binary could not be read."""
    version, torch = snapshot.packages[package], snapshot.packages.get("torch", "0")
    facts = table("flash_wheels")
    if package == "flash-attn" and not can_build(snapshot, version):
        yield f"it does not build for torch {minor(torch)}, so this copy may be for another torch"
    if package == "flash-attn" and within(version, "<2.8") and within(capability, ">9"):
        yield "before 2.8, its prebuilt wheels have no kernels above compute capability 9.0"
    if package == "xformers":
        built_for = [t for wanted, t in facts["xformers_torch"].items() if within(version, wanted)]
        if built_for and not within(torch, built_for):
            yield f"xformers {version} is released for another torch than {minor(torch)}"


def can_build(snapshot: Snapshot, version: str) -> bool:
    rule = table("flash_wheels")["unbuildable"]
    torch = snapshot.packages.get("torch", "0")
    return not (within(version, rule["version"]) and within(torch, rule["torch"]))


def has_wheel(snapshot: Snapshot, version: str) -> bool:
    torch = snapshot.torch
    if not torch or not torch.cuda or snapshot.system != "linux" or snapshot.machine == "aarch64":
        return False
    return any(
        within(version, row["version"])
        and within(torch.version, row["torch"])
        and within(torch.cuda, row["cuda"])
        and (snapshot.python is None or within(snapshot.python, row["python"]))
        for row in table("flash_wheels")["wheels"]
    )


def findings(snapshot: Snapshot) -> Iterator[Finding]:
    for package in dict.fromkeys(path.package for path in paths().values()):
        if package in snapshot.packages and (faults := load_faults(snapshot, package)):
            message = f"{package} {snapshot.packages[package]} cannot load: {'; '.join(faults)}"
            # These releases import flash-attn with every model, if torch sees a GPU.
            imported = within(snapshot.packages.get("transformers", "0"), ">=4.34,<4.54")
            fatal = package == "flash-attn" and imported and bool(snapshot.driver.gpus)
            yield Finding("extension-broken", ERROR, message, fatal=fatal, removes=package)
    yield from _xformers_with_flash_attn(snapshot)
    version, extension = snapshot.packages.get("flash-attn"), snapshot.extensions.get("flash-attn")
    if version and extension and not extension.faults:
        yield from _separate_builds(snapshot, version)
    elif any(within(gpu.capability or "0", ">=8") for gpu in snapshot.driver.gpus):
        supposed = "flash-attn" in snapshot.unlisted and version
        if supposed or not version or extension:
            wanted = version if version and supposed else paths()["flash_attention_2"].usual
            yield from _availability(snapshot, wanted, WARNING if supposed else INFO)


def _xformers_with_flash_attn(snapshot: Snapshot) -> Iterator[Finding]:
    xformers, flash = (snapshot.packages.get(name) for name in ("xformers", "flash-attn"))
    for wanted, accepted in table("flash_wheels")["xformers_flash_attn"].items():
        if xformers and flash and within(xformers, wanted) and not within(flash, accepted):
            message = (
                f"xformers {xformers} accepts flash-attn {accepted}; with {flash} it may raise "
                '"Requires Flash-Attention version"'
            )
            yield Finding(
                "xformers-flash-attn", WARNING, message, "upgrade xformers, or remove one"
            )


def _separate_builds(snapshot: Snapshot, version: str) -> Iterator[Finding]:
    absent = {
        module: row["folder"]
        for module, row in table("flash_wheels")["extensions"].items()
        if within(version, row["version"]) and module not in snapshot.modules
    }
    if absent:
        folders = " ".join(f"./csrc/{folder}" for folder in absent.values())
        yield Finding(
            "flash-attn-extensions",
            INFO,
            f"flash-attn's separately built {' and '.join(absent)} cannot be imported; "
            "transformers does without, but TGI and some remote model code do not",
            f"in flash-attention's source at v{public(version)}: "
            f"pip install --no-build-isolation {folders}",
        )


def _availability(snapshot: Snapshot, version: str, severity: Severity) -> Iterator[Finding]:
    torch = snapshot.torch
    if not torch or not torch.cuda or has_wheel(snapshot, version):
        return
    if not can_build(snapshot, version):
        yield Finding(
            "flash-attn-cannot-build",
            severity,
            f"flash-attn {version} has no known wheel for torch {minor(torch.version)}, and does "
            "not compile against it: it sets C++17, and torch's headers need C++20",
            "do without flash-attn, or use torch 2.13 or earlier",
        )
    else:
        yield Finding(
            "flash-attn-no-wheel",
            severity,
            f"flash-attn {version} has no known wheel for torch {torch.label} on this platform, "
            "so installing it means a long compilation",
            f"install the CUDA {torch.cuda} toolkit first, and set MAX_JOBS=4 to spare memory",
        )
