"""Which releases of flash-attn and xformers can be had for which torch."""

from typing import Any

from compat.facts import build_tags, table
from compat.facts.torch_builds import TorchBuild
from compat.facts.vendors import Vendor
from compat_harness.versions import minor, release, within

RELEASES = "https://github.com/Dao-AILab/flash-attention/releases/download"


def release_within(version: str, ranges: str) -> bool:
    """Say whether a version of flash-attn or xformers is in one of the table's ranges.

    Both projects publish many releases only as post-releases, such as 2.7.4.post1. The table does
    not tell those apart, so "==2.7.4" and "<=2.7.4" have to cover them.
    """
    return within(".".join(str(number) for number in release(version)), ranges)


def can_build(flash_attn: str, torch_version: str) -> bool:
    """Say whether this release of flash-attn compiles against this release of torch."""
    unbuildable = _table()["unbuildable"]
    return not (
        release_within(flash_attn, unbuildable["version"])
        and within(torch_version, unbuildable["torch"])
    )


def has_wheel(
    flash_attn: str, torch: TorchBuild, system: str, machine: str | None, python: str | None
) -> bool:
    """Say whether a prebuilt wheel is known. An unknown Python or machine is taken to suit it."""
    return _row_for(flash_attn, torch, system, machine, python) is not None


def wheel_that_pip_misses(
    flash_attn: str, torch: TorchBuild, system: str, machine: str | None, python: str | None
) -> str | None:
    """Return the address of the prebuilt wheel, if there is one that setup.py does not look for."""
    row = _row_for(flash_attn, torch, system, machine, python)
    if row is None or "file" not in row:
        return None
    return f"{RELEASES}/{row['file'].format(torch=minor(torch.version))}"


def _row_for(
    flash_attn: str, torch: TorchBuild, system: str, machine: str | None, python: str | None
) -> dict[str, str] | None:
    if not torch.cuda or system != "linux" or machine == "aarch64":
        return None
    rows = (
        wheels
        for wheels in _table()["wheels"]
        if release_within(flash_attn, wheels["version"])
        and within(torch.version, wheels["torch"])
        and within(torch.cuda, wheels["cuda"])
        and (python is None or within(python, wheels["python"]))
    )
    return next(rows, None)


def build_tag_mismatch(version: str, torch: TorchBuild) -> str | None:
    """Return how the build tag in a package's version differs from this torch, if it does."""
    tag = build_tags.read(version)
    # A tag that names a CUDA alone, such as "+cu128", may be of a package that brings its own.
    if not (tag.torch and tag.cuda_major) or tag.allows(torch):
        return None
    built_for = f"torch {tag.torch} with CUDA {tag.cuda_major}"
    return f"built for {built_for}, and this is {torch.label}"


def instead_of_bad_wheel(flash_attn: str, torch: TorchBuild) -> str | None:
    """Return the release to use, if this one's prebuilt wheel is reported not to load here."""
    if not torch.cuda or build_tags.read(flash_attn).torch:  # a tag says more than a report
        return None
    for row in _table()["bad_wheels"]:
        is_this_torch = within(torch.version, row["torch"]) and within(torch.cuda, row["cuda"])
        if is_this_torch and release_within(flash_attn, row["version"]):
            return str(row["instead"])
    return None


def missing_kernels(flash_attn: str, vendor: Vendor, capability: str) -> str | None:
    """Return why this release's prebuilt wheels cannot run on the GPU, if they cannot."""
    row = _table()["missing_kernels"]
    if row["vendor"] != vendor.name or not release_within(flash_attn, row["version"]):
        return None
    return row["reason"] if vendor.capability_within(capability, row["capability"]) else None


def separate_extensions(flash_attn: str) -> dict[str, str]:
    """Return the modules that this release builds separately, each with its folder in csrc/."""
    return {
        module: row["folder"]
        for module, row in _table()["extensions"].items()
        if release_within(flash_attn, row["version"])
    }


def torch_for_xformers(xformers: str) -> list[str]:
    """Return the ranges of torch that this xformers is released for, or [] if none is listed."""
    return _ranges_for(xformers, _table()["xformers_torch"])


def flash_attn_for_xformers(xformers: str) -> list[str]:
    """Return the ranges of flash-attn that this xformers insists on, or [] if it takes any."""
    return _ranges_for(xformers, _table()["xformers_flash_attn"])


def _ranges_for(xformers: str, rows: dict[str, str]) -> list[str]:
    return [wanted for releases, wanted in rows.items() if release_within(xformers, releases)]


def _table() -> dict[str, Any]:
    return table("flash_wheels")
