"""A snapshot as it would be with another GPU, or with other releases installed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from compat.doctor.package_checks import floor
from compat.doctor.platform_checks import torch_faults
from compat.errors import InputError, unknown
from compat.facts import gpus, table, torch_builds
from compat.facts.attention import paths
from compat.facts.torch_builds import TorchBuild
from compat.machine.binaries import COMPILED
from compat.machine.packages import is_ml
from compat.machine.snapshot import Driver, Extension, Gpu, Snapshot
from compat_harness.versions import minor, public, release

# What an installer moves along with a package, so that their present versions say nothing.
_BROUGHT_ALONG = {"transformers": ("huggingface-hub", "tokenizers"), "torch": ("triton",)}
_OTHER_NAMES = {"flashinfer": "flashinfer-python", "pytorch": "torch"}


def parse_pins(pins: Sequence[str]) -> dict[str, str]:
    parsed = {}
    for pin in pins:
        name, _, version = pin.partition("==")
        try:
            name = canonicalize_name(name.strip(), validate=True)
            parsed[_OTHER_NAMES.get(name, name)] = str(Version(version))
        except (InvalidVersion, ValueError):
            raise InputError(f"--with {pin}: write it as PACKAGE==VERSION") from None
        if not is_ml(name):
            judged = sorted({path.package for path in paths().values()} | {"transformers"})
            raise InputError(f"--with: {unknown('package', name, judged)}")
    return parsed


def absent_gpu(name: str) -> Gpu:
    full_name, capability = gpus.identify(name)
    if capability is None:
        problem = unknown("GPU", name, table("gpus"))
        raise InputError(f"--gpu: {problem} A compute capability, such as sm_86, works too.")
    rows = (row for row in table("gpus").values() if row["name"] == full_name)
    return Gpu(full_name, capability, next((row["memory_gib"] * 1024 for row in rows), None))


def apply_overrides(snapshot: Snapshot, absent: Sequence[Gpu], pins: Mapping[str, str]) -> Snapshot:
    """The answer to --gpu and --with. Where the torch at hand says nothing, one is assumed."""
    if absent:
        system = "linux" if snapshot.system == "darwin" else snapshot.system
        snapshot = replace(snapshot, driver=Driver(gpus=tuple(absent)), system=system)
        snapshot = assuming(snapshot, "the driver is new enough")
    torch = snapshot.torch
    unknown_torch = torch is None and bool(pins or not snapshot.on_disk)
    if "torch" not in pins and (unknown_torch or (absent and not (torch and torch.cuda))):
        snapshot = _with_some_torch(snapshot)
    if pins:
        named = ", ".join(f"{name} {version}" for name, version in pins.items())
        snapshot = assuming(with_packages(snapshot, pins), f"the usual build of {named}")
    return snapshot


def suits_python(snapshot: Snapshot) -> bool:
    oldest = floor("python", snapshot.packages.get("transformers", "0"))
    return snapshot.python is None or release(snapshot.python) >= release(oldest)


def _with_some_torch(snapshot: Snapshot) -> Snapshot:
    build = next(iter(fitting_builds(snapshot)), None) or next(torch_builds.official_builds(None))
    # Whatever was built for the old torch would be installed afresh with the new one.
    kept = {k: v for k, v in snapshot.packages.items() if k not in ("torchvision", "torchaudio")}
    supposed = with_torch(replace(snapshot, packages=kept), build)
    return assuming(supposed, f"torch is {build.label}")


def fitting_builds(snapshot: Snapshot) -> list[TorchBuild]:
    """Official builds that run on every GPU: those of the installed release first."""
    installed = snapshot.torch.version if snapshot.torch else ""
    builds = list(torch_builds.official_builds(snapshot.python))
    if not snapshot.driver.gpus:
        builds = [TorchBuild(version) for version in dict.fromkeys(each.version for each in builds)]
    builds.sort(key=lambda build: minor(build.version) != minor(installed))
    return [
        build
        for build in builds
        if not any(any(torch_faults(build, snapshot.driver, gpu)) for gpu in snapshot.driver.gpus)
    ]


def assuming(snapshot: Snapshot, assumption: str) -> Snapshot:
    return replace(snapshot, assumptions=(*snapshot.assumptions, assumption))


def with_packages(snapshot: Snapshot, pins: Mapping[str, str]) -> Snapshot:
    if "torch" in pins:
        snapshot = with_torch(snapshot, torch_builds.usual_build(pins["torch"], snapshot.system))
    moved = {other for name in pins for other in _BROUGHT_ALONG.get(name, ())}
    snapshot = without(snapshot, {*pins, *moved} - {"torch"})
    return replace(snapshot, packages={**snapshot.packages, **pins})


def with_torch(snapshot: Snapshot, build: TorchBuild) -> Snapshot:
    old = snapshot.torch
    extensions = dict(snapshot.extensions)
    if (old is None and extensions) or (old and _abi(old) != _abi(build)):
        # They were built for a torch that is no longer the one in question.
        doubt = f"was not checked against torch {public(build.version)}, and may need a rebuild"
        for name in COMPILED.keys() & snapshot.packages.keys():
            extensions[name] = Extension(extensions.get(name, Extension()).kernels, doubt=doubt)
    snapshot = without(replace(snapshot, extensions=extensions), {"torch", "triton"})
    return replace(snapshot, torch=build, packages={**snapshot.packages, "torch": build.label})


def _abi(build: TorchBuild) -> tuple[str, int]:
    return minor(build.version), release(build.cuda or "0")[0]


def without(snapshot: Snapshot, names: set[str]) -> Snapshot:
    """Forget those packages, and all that was read from their files."""
    return replace(
        snapshot,
        packages={k: v for k, v in snapshot.packages.items() if k not in names},
        extensions={k: v for k, v in snapshot.extensions.items() if k not in names},
        requirements={k: v for k, v in snapshot.requirements.items() if k not in names},
        model_support={} if "transformers" in names else snapshot.model_support,
        unlisted=tuple(sorted({*snapshot.unlisted, *names})),
    )
