"""Findings about packages that are compiled against torch or CUDA, and have no attention path.

A pasted report has no binaries to read, only a version, which compiled.toml may tie to one torch.
"""

import re
from collections.abc import Iterator

from compat.doctor.model import Finding, Severity
from compat.facts import table, torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.facts.vendors import DEFAULT_VENDOR
from compat.machine.snapshot import Extension, Snapshot
from compat_harness.versions import minor, public, within

_CODE = "extension-broken"
_OFFICIAL_VERSION = re.compile(r"[\d.]+(\.post\d+)?(\+(cpu|cu\d+|rocm[\d.]+))?")
# From this release on, torchaudio suits any later torch.
_INDEPENDENT_TORCHAUDIO = ">=2.11"


def findings(snapshot: Snapshot) -> Iterator[Finding]:
    """Yield a finding for each such package that cannot load, or has no code for a GPU."""
    torch = snapshot.torch
    for package, extension in snapshot.compiled.items():
        if package in snapshot.packages:
            yield from _from_binaries(snapshot, package, extension)
    yield from _gpus_that_are_too_old(snapshot)
    if torch is None or not _OFFICIAL_VERSION.fullmatch(torch.version):
        return  # someone's own build of torch comes with their own builds of the rest
    for package in ("torchaudio", *table("compiled")["torch"]):
        version = snapshot.packages.get(package, "")
        if package in snapshot.compiled or not _OFFICIAL_VERSION.fullmatch(version):
            continue
        if fault := _fault_by_version(snapshot, package, version, torch):
            yield _broken(snapshot, package, fault)


def torch_required_by(package: str, version: str) -> str | None:
    """Return the minor release of torch that a package's release is built for, if listed."""
    rows = table("compiled")["torch"].get(package, {})
    return next((torch for releases, torch in rows.items() if within(version, releases)), None)


def _gpus_that_are_too_old(snapshot: Snapshot) -> Iterator[Finding]:
    gpus = [gpu for gpu in snapshot.driver.gpus if gpu.vendor == DEFAULT_VENDOR.name]
    for package, floor in table("compiled")["gpu_floor"].items():
        is_older = [gpu.capability and within(gpu.capability, f"<{floor}") for gpu in gpus]
        if package in snapshot.packages and gpus and all(is_older):
            needed = DEFAULT_VENDOR.describe_capability(floor)
            message = f"{package} needs {needed}, and {gpus[0].name} has {gpus[0].capability}"
            yield Finding(
                "gpu-too-old", Severity.ERROR, message, f"use a newer GPU, or do without {package}"
            )


def _from_binaries(snapshot: Snapshot, package: str, extension: Extension) -> Iterator[Finding]:
    gpus = [gpu for gpu in snapshot.driver.gpus if gpu.vendor == DEFAULT_VENDOR.name]
    # A library for CUDA alone is left unused where there is no GPU, or no torch for one.
    is_used = extension.links_torch or (gpus and (snapshot.torch is None or snapshot.torch.cuda))
    if not is_used:
        return
    label = f"{package} {snapshot.packages[package]}"
    if extension.faults:
        yield _broken(snapshot, package, extension.faults[0])
        return
    if extension.doubt and gpus:
        fix = f"install what is missing, or a build of {package} for this CUDA"
        yield Finding(_CODE, Severity.WARNING, f"{label} {extension.doubt}", fix)
    for capability in {gpu.capability for gpu in gpus if gpu.capability and extension.kernels}:
        if not DEFAULT_VENDOR.kernel_for(extension.kernels, capability, snapshot.torch):
            wanted = DEFAULT_VENDOR.describe_capability(capability)
            held = DEFAULT_VENDOR.describe_kernels(extension.kernels)
            is_dropped = DEFAULT_VENDOR.is_too_old_for(extension.kernels, capability)
            yield Finding(
                _CODE,
                Severity.INFO if _is_optional(package) else Severity.WARNING,
                f"{label} has no kernels for {wanted}, only {held}",
                f"use {'an older' if is_dropped else 'a newer'} {package}, or build it yourself",
            )


def _fault_by_version(snapshot: Snapshot, package: str, version: str, torch: TorchBuild) -> str:
    """Return why a release's usual wheel cannot load beside this torch, or "" if none is known."""
    if package != "torchaudio":
        built_for = torch_required_by(package, version)
        is_other = built_for and built_for != minor(torch.version) and torch.accelerator != "rocm"
        return f"it is built for torch {built_for}" if is_other else ""
    if within(version, "<2"):
        return ""
    versions = (version, torch.version)
    both_are_late = all(within(release, _INDEPENDENT_TORCHAUDIO) for release in versions)
    if not both_are_late and minor(version) != minor(torch.version):
        return f"it is not built for torch {minor(torch.version)}"
    if "+" not in version and not (both_are_late and "+" in snapshot.packages.get("torch", "")):
        return ""  # the listing may have dropped its tag, or it was installed along with torch
    built_like = version if "+" in version else "2.11.0"
    its_cuda = torch_builds.usual_build(built_like, snapshot.system).cuda_major
    if its_cuda and its_cuda != torch.cuda_major:
        return f"it is built for CUDA {its_cuda}, and torch is {torch.label}"
    return ""


def _is_optional(package: str) -> bool:
    return package in table("compiled")["optional"]


def _broken(snapshot: Snapshot, package: str, fault: str) -> Finding:
    """Report a package that cannot load, with the release that would if one is known."""
    message = f"{package} {snapshot.packages[package]} cannot load: {fault}"
    if _is_optional(package):
        message = f"{package} {snapshot.packages[package]} runs without its kernels: {fault}"
        return Finding(_CODE, Severity.INFO, message, f"install a {package} for this torch")
    if wanted := _range_for_this_torch(snapshot, package):
        return Finding(_CODE, Severity.ERROR, message, moves={package: wanted})
    if fault.endswith("which was not found"):
        return Finding(
            _CODE, Severity.WARNING, message, "install that library, or put it on the path"
        )
    return Finding(_CODE, Severity.ERROR, message, removes=package)


def _range_for_this_torch(snapshot: Snapshot, package: str) -> str | None:
    """Return the releases that suit this torch. The installed copy is never among them."""
    torch, installed = snapshot.torch, snapshot.packages[package]
    if torch is None:
        return None
    if package in ("torchvision", "torchaudio"):
        untagged = _companion_range(package, torch, "")
        # Only the build's tag can make an installer replace the same release.
        is_same_release = within(public(installed), untagged)
        wanted = (
            _companion_range(package, torch, f"+{torch.variant}") if is_same_release else untagged
        )
        return wanted if "+" in wanted or not is_same_release else None
    rows = table("compiled")["torch"].get(package, {})
    fitting = [
        releases for releases, built_for in rows.items() if built_for == minor(torch.version)
    ]
    return fitting[0] if fitting and not within(installed, fitting[0]) else None


def _companion_range(package: str, torch: TorchBuild, tag: str) -> str:
    if package == "torchaudio":
        return torch_builds.torchaudio_range(torch, tag)
    return torch_builds.torchvision_range(public(torch.version), tag)
