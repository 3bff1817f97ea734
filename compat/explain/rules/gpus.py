"""Describes the GPU that a log names, and finds a build of torch that suits it."""

from dataclasses import replace

from compat.advice.fix import Fix
from compat.doctor import fix_search, whatif
from compat.explain.model import Diagnosis
from compat.facts import torch_builds
from compat.facts.gpus import architecture_of
from compat.facts.torch_builds import TorchBuild
from compat.facts.vendors import DEFAULT_VENDOR, Vendor, vendor_named
from compat.machine.snapshot import Gpu, Snapshot
from compat_harness.versions import release, within

# The doctor can read from the machine what the log leaves out.
ASK_THE_DOCTOR = "compat doctor"

# If the oldest build that fits is this recent, the user should know that there is no going back.
_RECENT_TORCH = ">=2.7"


def vendor_of(gpu: Gpu | None) -> Vendor:
    """Return the GPU's vendor, or the usual one if the log names no GPU."""
    return vendor_named(gpu.vendor) if gpu else DEFAULT_VENDOR


def gpu_in_words(gpu: Gpu | None) -> str:
    """Return a phrase such as "the T4 (Turing, compute capability 7.5)", or "this GPU"."""
    if gpu is None or gpu.capability is None:
        return "this GPU"
    details = vendor_of(gpu).describe_capability(gpu.capability)
    architecture = architecture_of(gpu.capability)
    if architecture:
        details = f"{architecture}, {details}"
    return f"the {gpu.name} ({details})"


def install_fitting_torch(snapshot: Snapshot) -> Fix:
    """Return the fix that installs an official build of torch for this GPU and this driver."""
    if not snapshot.driver.gpus:
        # The failure shows that there is a GPU. With none listed, the doctor offers CPU builds.
        driver = replace(snapshot.driver, gpus=(Gpu("GPU", None),))
        snapshot = replace(snapshot, driver=driver)
    builds = whatif.fitting_builds(snapshot)  # the smallest move first
    if not builds:
        return Fix(words="No official build suits both this GPU and this driver.")

    best, oldest = builds[0], min(builds, key=_oldest_first)
    advice = f"That is the CUDA build {best.label}"
    if best.assumption:
        advice += f", assuming that {best.assumption}"
    if oldest != best and within(oldest.version, _RECENT_TORCH):
        advice += f"; the oldest that fits is {oldest.label}"
    # This also moves torchvision and torchaudio, which must match torch.
    return replace(fix_search.with_build(snapshot, best).fix, words=f"{advice}.")


def _oldest_first(build: TorchBuild) -> tuple[tuple[int, ...], ...]:
    return release(build.version), release(build.cuda or "0")


def diagnose_torch_without_kernels(snapshot: Snapshot) -> Diagnosis:
    """Diagnose a build of torch that holds no code for the GPU."""
    gpu = snapshot.driver.gpus[0] if snapshot.driver.gpus else None
    if gpu is None or not gpu.capability:
        cause = "The torch build has no kernels for this GPU, which is too new or too old for it."
        advice = "That names the build to install. An RTX 50 needs cu128 or later; Pascal, cu126."
        remedy = Fix(shell_command=ASK_THE_DOCTOR, words=advice)
        return Diagnosis("gpu-no-kernel", "torch", "medium", cause, remedy)

    torch = snapshot.torch
    if _is_too_old(vendor_of(gpu), gpu.capability, torch):
        code, reason = "gpu-dropped", "it has dropped GPUs that old"
    else:
        code, reason = "gpu-too-new", "the GPU is newer than the build"
    build = f"torch {torch.version}" if torch and torch.version else "This torch build"
    cause = f"{build} has no kernels for {gpu_in_words(gpu)}: {reason}."
    return Diagnosis(code, "torch", "high", cause, install_fitting_torch(snapshot))


def _is_too_old(vendor: Vendor, capability: str, torch: TorchBuild | None) -> bool:
    """Say whether a GPU for which torch had no kernels is older than the build, and not newer."""
    if torch and torch.kernels and not vendor.kernel_for(torch.kernels, capability, torch):
        return vendor.is_too_old_for(torch.kernels, capability)
    # The log does not show the build that failed. Only a GPU that the newest build has dropped
    # can be too old for any.
    newest = torch_builds.usual_build(torch_builds.newest_release())
    return vendor.is_too_old_for(newest.kernels, capability)
