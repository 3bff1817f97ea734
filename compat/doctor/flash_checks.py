"""Findings about compiled attention packages, above all flash-attn and xformers.

Each is compiled against one build of torch, so an installed copy may still not load, and a release
may not be available for the installed torch.
"""

from collections.abc import Iterator

from compat.advice.fix import NO_BUILD_ISOLATION, PIP_ON_PATH, rebuild_package
from compat.doctor.model import Finding, Severity
from compat.environments.flash import runs_flash_attn
from compat.facts import flash_wheels
from compat.facts.attention import paths
from compat.facts.vendors import Vendor
from compat.machine.snapshot import Snapshot
from compat_harness.versions import minor, public, release, within

# These releases import flash-attn with every model, provided that torch sees a GPU.
_TRANSFORMERS_THAT_IMPORT_FLASH_ATTN = ">=4.34,<4.54"
# These releases have no attention kernels of their own, and take them from the package mslk.
_XFORMERS_THAT_NEED_MSLK = ">=0.0.36"
_BAD_WHEEL = "its prebuilt wheel is reported to fail with an undefined symbol beside torch {torch}"


def findings(snapshot: Snapshot) -> Iterator[Finding]:
    """Yield every finding about the packages that provide attention paths."""
    yield from _packages_that_cannot_load(snapshot)
    yield from _xformers_rejecting_flash_attn(snapshot)
    yield from _wheel_reported_broken(snapshot)
    yield from _xformers_for_another_torch(snapshot)
    version = snapshot.packages.get("flash-attn")
    extension = snapshot.extensions.get("flash-attn")
    if version and extension and not extension.faults:
        yield from _absent_separate_extensions(snapshot, version)
    elif not any(map(runs_flash_attn, snapshot.driver.gpus)):
        return
    elif version and "flash-attn" in snapshot.unlisted:
        # The user asked about this release with --with, and so means to install it.
        yield from _obstacles_to_installing(snapshot, version, Severity.WARNING)
    elif not version or extension:  # it is absent, or broken
        usual_version = paths()["flash_attention_2"].usual
        yield from _obstacles_to_installing(snapshot, usual_version, Severity.INFO)


def load_faults(snapshot: Snapshot, package: str) -> tuple[str, ...]:
    """Return why an installed package cannot be used on any GPU."""
    version = snapshot.packages.get(package, "")
    if package == "xformers" and _lacks_mslk(snapshot, version):
        return ("has no attention kernels without the mslk from PyTorch's own index",)
    if package in snapshot.extensions:
        return snapshot.extensions[package].faults
    if snapshot.torch is None:
        return ()
    # With no binary to read, the version of a prebuilt wheel still says what it was built for.
    mismatch = flash_wheels.build_tag_mismatch(version, snapshot.torch)
    return (mismatch,) if mismatch else ()


def doubts_from_versions(
    snapshot: Snapshot, package: str, vendor: Vendor, capability: str
) -> Iterator[str]:
    """Yield why a package whose binary was not read may not suit this torch or this GPU."""
    version, torch = snapshot.packages[package], snapshot.packages.get("torch", "0")
    if package == "flash-attn":
        if snapshot.torch and flash_wheels.instead_of_bad_wheel(version, snapshot.torch):
            yield _BAD_WHEEL.format(torch=snapshot.torch.label)
        if not can_build(snapshot, version):
            yield (
                f"it does not build for torch {minor(torch)}, so this copy may be for another torch"
            )
        missing_kernels = flash_wheels.missing_kernels(version, vendor, capability)
        if missing_kernels:
            yield missing_kernels
    elif package == "xformers":
        released_for = flash_wheels.torch_for_xformers(version)
        if released_for and not within(torch, released_for):
            yield f"xformers {version} is released for another torch than {minor(torch)}"


def can_build(snapshot: Snapshot, flash_attn: str) -> bool:
    """Say whether this release of flash-attn compiles against the snapshot's torch."""
    return flash_wheels.can_build(flash_attn, snapshot.packages.get("torch", "0"))


def _lacks_mslk(snapshot: Snapshot, xformers: str) -> bool:
    """Say whether this xformers needs mslk, and the real one is known not to be installed."""
    if not within(xformers, _XFORMERS_THAT_NEED_MSLK):
        return False
    mslk = snapshot.packages.get("mslk")
    if mslk is None:
        return snapshot.on_disk  # a pasted report may have left it out
    return not any(release(mslk))  # version 0.0.0 is a placeholder with no kernels


def _packages_that_cannot_load(snapshot: Snapshot) -> Iterator[Finding]:
    transformers = snapshot.packages.get("transformers", "0")
    flash_attn_is_always_imported = bool(snapshot.driver.gpus) and within(
        transformers, _TRANSFORMERS_THAT_IMPORT_FLASH_ATTN
    )
    for package in dict.fromkeys(path.package for path in paths().values()):
        faults = load_faults(snapshot, package) if package in snapshot.packages else ()
        if faults:
            yield Finding(
                "extension-broken",
                Severity.ERROR,
                f"{_label(snapshot, package)} cannot load: {'; '.join(faults)}",
                fatal=package == "flash-attn" and flash_attn_is_always_imported,
                removes=package,
            )


def _label(snapshot: Snapshot, package: str) -> str:
    version = snapshot.packages[package]
    return package if version == "0" else f"{package} {version}"  # "0" is one that is not stated


def _wheel_reported_broken(snapshot: Snapshot) -> Iterator[Finding]:
    """Yield a warning if a flash-attn that was not read is likely one of the wheels that fail."""
    version, torch = snapshot.packages.get("flash-attn"), snapshot.torch
    if not version or not torch or "flash-attn" in snapshot.extensions:
        return
    if instead := flash_wheels.instead_of_bad_wheel(version, torch):
        message = f"flash-attn {version} may not load: {_BAD_WHEEL.format(torch=torch.label)}"
        fix = rebuild_package(snapshot, "flash-attn", instead).command()
        yield Finding("extension-broken", Severity.WARNING, message, fix, unchecked="flash-attn")


def _xformers_for_another_torch(snapshot: Snapshot) -> Iterator[Finding]:
    version, torch = snapshot.packages.get("xformers"), snapshot.torch
    if not version or not torch or "xformers" in snapshot.extensions or "dev" in version:
        return
    released_for = flash_wheels.torch_for_xformers(version)
    if released_for and not within(torch.version, released_for):
        message = (
            f"xformers {version} is released for torch{' or '.join(released_for)}, and may not load"
        )
        fix = "uninstall xformers, and install it again along with this torch"
        yield Finding("extension-broken", Severity.WARNING, message, fix, unchecked="xformers")


def _xformers_rejecting_flash_attn(snapshot: Snapshot) -> Iterator[Finding]:
    xformers, flash_attn = snapshot.packages.get("xformers"), snapshot.packages.get("flash-attn")
    if not xformers or not flash_attn:
        return
    for accepted in flash_wheels.flash_attn_for_xformers(xformers):
        if not flash_wheels.release_within(flash_attn, accepted):
            message = (
                f"xformers {xformers} accepts flash-attn {accepted}; "
                f'with {flash_attn} it may raise "Requires Flash-Attention version"'
            )
            fix = "upgrade xformers, or remove one"
            yield Finding("xformers-flash-attn", Severity.WARNING, message, fix)


def _absent_separate_extensions(snapshot: Snapshot, version: str) -> Iterator[Finding]:
    # The snapshot's `modules` are those of these parts that are installed.
    folder_of = flash_wheels.separate_extensions(version)
    absent = [module for module in folder_of if module not in snapshot.modules]
    if not absent:
        return
    folders = [f"./csrc/{folder_of[module]}" for module in absent]
    command = PIP_ON_PATH.install([NO_BUILD_ISOLATION, *folders])
    yield Finding(
        "flash-attn-extensions",
        Severity.INFO,
        f"flash-attn's separately built {' and '.join(absent)} cannot be imported; "
        "transformers does without, but TGI and some remote model code do not",
        f"in flash-attention's source at v{public(version)}: {command}",
    )


def _obstacles_to_installing(
    snapshot: Snapshot, version: str, severity: Severity
) -> Iterator[Finding]:
    """Yield a finding if this flash-attn would have to be compiled, or could not even be."""
    torch = snapshot.torch
    if not torch or not torch.cuda:
        return
    platform = (snapshot.system, snapshot.machine, snapshot.python)
    if address := flash_wheels.wheel_that_pip_misses(version, torch, *platform):
        yield Finding(
            "flash-attn-wheel-by-address",
            severity,
            f"flash-attn {version} has a wheel for torch {torch.label} on Python 3.12, but "
            "installing it by name fetches one for CUDA 12, or compiles",
            PIP_ON_PATH.install([address]),
        )
    if flash_wheels.has_wheel(version, torch, *platform):
        return
    if can_build(snapshot, version):
        yield Finding(
            "flash-attn-no-wheel",
            severity,
            f"flash-attn {version} has no known wheel for torch {torch.label} on this platform, "
            "so installing it means a long compilation",
            f"install the CUDA {torch.cuda} toolkit first, and set MAX_JOBS=4 to spare memory",
        )
    else:
        yield Finding(
            "flash-attn-cannot-build",
            severity,
            f"flash-attn {version} has no known wheel for torch {minor(torch.version)}, and does "
            "not compile against it: it sets C++17, and torch's headers need C++20",
            "do without flash-attn, or use torch 2.13 or earlier",
        )
