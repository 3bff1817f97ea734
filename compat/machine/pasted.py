"""Builds the `Snapshot` of someone else's machine from text, for `compat doctor --from`.

The text is either `compat doctor --json`, or what people paste into a bug report: any mix of the
output of nvidia-smi, pip list, pip freeze, conda list, transformers env and torch's collect_env.
Lines that are not understood are passed over, and each guess is noted as an assumption.

A *snapshot* holds a machine's GPUs and packages, from which the doctor predicts what will run. A
GPU's *capability* is its architecture, such as "8.6".
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from compat.errors import InputError
from compat.facts import gpus, torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.files import read_output
from compat.machine.packages import is_ml
from compat.machine.snapshot import Driver, Gpu, Snapshot, Trouble
from compat_harness.versions import is_version, minor

_LIMIT_MB = 4
_LONGEST_LINE = 600  # lines are cut to this, which keeps the patterns below fast
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")
# Markdown's quotes and bullets, and the labels that collect_env puts before a package.
_LINE_PREFIX = re.compile(r"^(?:[>\s]|[-*] |\[(?:pip3?|conda|mamba|uv)\])*")

_VERSION = r"(\d[\w.+!]*)"
# Each pattern has three groups: the name, the version, and conda's build string if there is one.
_PACKAGE_LINES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"([\w.-]+) ?={{1,3}} ?{_VERSION}(?:=(\S+))?(?:\s.*)?$",  # pip freeze, conda export
        r"([\w.-]+) @ \S*/[\w.]+-(\d[\w.+%]*)-[^/\s]*\.whl\S*()$",  # pip freeze of a wheel
        rf"`?([\w-]+)`? version(?: \([^)]*\))?: *{_VERSION}().*$",  # transformers env, collect_env
        rf"([\w.-]+)\s+{_VERSION}(?:\s+(\S+)(?:\s+\S+)?)?$",  # pip list, conda list
    )
]
_PACKAGE_FROM_ADDRESS = re.compile(r"^([\w.-]+) @ ", re.MULTILINE)
_PIP_NAMES = {"pytorch": "torch", "flashinfer": "flashinfer-python"}
# Lines such as "GCC version: 11.4" look like a package's, and are not.
_NOT_PACKAGES = {"python", "driver", "cuda", "libc", "gcc", "cmake", "clang", "nvidia-smi"}
# With none of these and no GPU, the text is not a description of a machine.
_TELLING_PACKAGES = {"torch", "transformers", "flash-attn", "pip"}

# Each pattern has one group, the GPU's name.
_GPU_LINES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\|\s+\d+\s+(\S.*?)\s+(?:On|Off|WDDM|TCC|MCDM)\s*\|",  # nvidia-smi
        # nvidia-smi -L, and collect_env with several GPUs
        r"(?:GPU models and configuration\s*:\s*)?GPU \d+\s*: (.+?)(?: \(UUID.*)?$",
        r"GPU models and configuration\s*: (?!Could not)(.+)",  # collect_env with one
        r"((?:NVIDIA|Tesla|Quadro) [^,|]+),",  # nvidia-smi --format=csv
        r"(?:GPU type|Product Name)\s*: (.+)",  # transformers env, nvidia-smi -q
    )
]
_GPU_WITH_CAPABILITY = re.compile(r"(.+?) \((\d+\.\d)\b.*")  # as the doctor prints it
# After a label, or in the column that follows the name in nvidia-smi --format=csv.
_DRIVER_VERSION = r"(?:driver version\s*:|^(?:NVIDIA|Tesla|Quadro) [^|\n]*,) *(\d{3}\.[\d.]*\d)"
# The case matters: only nvidia-smi writes "Version", and other tools mean another CUDA.
_DRIVER_CUDA = re.compile(r"^(?:\|.*)?CUDA Version\s*: *(\d+\.\d+)", re.MULTILINE)
_SIGN_OF_WINDOWS = re.compile(r"\bWDDM\b|^pywin32\b", re.MULTILINE)


def read(name: str) -> Snapshot:
    """Return the snapshot in a file. The name "-" is standard input."""
    origin = "standard input" if name == "-" else Path(name).name
    return parse(read_output(Path(name), _LIMIT_MB), origin)


def parse(text: str, origin: str) -> Snapshot:
    """Return the snapshot that a text describes. `origin` is what messages call the text."""
    if text.lstrip().startswith("{"):
        return _from_json(text, origin)
    lines = _clean_lines(text)
    text = "\n".join(lines)
    versions, conda_builds = _read_versions(lines)
    packages = {name: version for name, version in versions.items() if name not in _NOT_PACKAGES}
    driver = _read_driver(lines, text)
    if not driver.gpus and _TELLING_PACKAGES.isdisjoint(packages):
        raise InputError(
            f"{origin}: found no GPU, torch or transformers; paste the output of nvidia-smi, "
            "pip list, pip freeze, conda list, transformers env or collect_env"
        )
    system = _read_system(text)
    return Snapshot(
        origin=origin,
        system=system,
        machine="aarch64" if "aarch64" in text else None,
        wsl="microsoft-standard" in text.lower(),  # the name of WSL's kernel
        python=versions.get("python"),
        glibc=_find(r"glibc-?(\d+\.\d+)", text),
        driver=driver,
        packages=packages,
        torch=_read_torch(packages, conda_builds.get("torch", ""), text, system),
        assumptions=tuple(_unversioned_packages(text, packages)),
    )


def _from_json(text: str, origin: str) -> Snapshot:
    """Return the snapshot inside the output of `compat doctor --json`."""
    from pydantic import TypeAdapter  # slow to import, and not needed for plain text

    try:
        document = json.loads(text)
        if document["schema"] != 1:
            raise InputError(f"{origin}: has schema {document['schema']!r}; upgrade compat")
        return replace(TypeAdapter(Snapshot).validate_python(document["machine"]), origin=origin)
    except (ValueError, KeyError, RecursionError) as error:
        raise InputError(f"{origin}: not the whole output of `compat doctor --json`") from error


def _clean_lines(text: str) -> list[str]:
    """Return the lines that are not blank, without what a terminal or a web page added."""
    lines = _COLOUR.sub("", text).splitlines()
    cleaned = (_LINE_PREFIX.sub("", line[:_LONGEST_LINE]).strip() for line in lines)
    return [line for line in cleaned if line]


def _find(pattern: str, text: str) -> str | None:
    """Return the first group of a pattern's first match, ignoring case."""
    match = re.search(pattern, text, re.IGNORECASE | re.MULTILINE)
    return match[1] if match else None


def _read_system(text: str) -> str:
    """Return "windows" or "darwin" if the text shows a sign of either, and otherwise "linux"."""
    platform = (_find(r"^(?:Platform|OS|Python platform)\s*: *(.+)", text) or "").lower()
    if platform.startswith(("windows", "microsoft windows")) or _SIGN_OF_WINDOWS.search(text):
        return "windows"
    return "darwin" if platform.startswith(("macos", "darwin")) else "linux"


# Packages


def _read_versions(lines: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the version, and conda's build string, of everything that the lines list."""
    versions: dict[str, str] = {}
    conda_builds: dict[str, str] = {}
    for name, version, conda_build in filter(None, map(_parse_package_line, lines)):
        # The first mention stands, unless a later one adds a build tag such as "+cu121".
        if name not in versions or ("+" in version and "+" not in versions[name]):
            versions[name] = version
        conda_builds.setdefault(name, conda_build)
    return versions, conda_builds


def _parse_package_line(line: str) -> tuple[str, str, str] | None:
    """Return the name, version and conda build string on a line, if it lists a package."""
    match = next(filter(None, (pattern.match(line) for pattern in _PACKAGE_LINES)), None)
    if match is None:
        return None
    name = canonicalize_name(match[1])
    version = re.sub("%2[Bb]", "+", match[2])  # as it is escaped in a wheel's address
    if not is_version(version):
        return None
    return _PIP_NAMES.get(name, name), version, match[3] or ""


def _unversioned_packages(text: str, packages: dict[str, str]) -> Iterator[str]:
    """Yield an assumption for each ML package whose line gives an address but no version."""
    for name in map(canonicalize_name, _PACKAGE_FROM_ADDRESS.findall(text)):
        if is_ml(name) and name not in packages:
            yield f"{name} is absent: it is listed, but with no version"


# GPUs


def _read_driver(lines: list[str], text: str) -> Driver:
    """Return the driver and the GPUs that the text shows."""
    found = _read_gpus(lines)
    cuda = _DRIVER_CUDA.search(text)
    return Driver(
        version=_find(_DRIVER_VERSION, text),
        cuda=cuda[1] if cuda else None,
        gpus=tuple(found),
        troubles=() if found else (Trouble("no-gpu-in-text"),),
    )


def _read_gpus(lines: list[str]) -> list[Gpu]:
    """Return the GPUs from one kind of listing alone, since a paste may list them several times.

    The listing that identifies the most is taken, because nvidia-smi cuts long names short.
    """
    listings = [
        [_parse_gpu(match[1]) for match in map(pattern.match, lines) if match]
        for pattern in _GPU_LINES
    ]

    def usefulness(listing: list[Gpu]) -> tuple[int, int]:
        identified = [gpu for gpu in listing if gpu.capability]
        return len(identified), len(listing)

    return max(listings, key=usefulness)


def _parse_gpu(name: str) -> Gpu:
    """Return the GPU with this name. Its capability is None if the name does not settle it."""
    if stated := _GPU_WITH_CAPABILITY.fullmatch(name):
        return Gpu(stated[1], stated[2])
    # A word that was cut short is dropped, since "A10..." could be an A10 or an A100.
    _, capability = gpus.identify(re.sub(r"\w*\.\.\.$", "", name))
    return Gpu(name, capability)


# torch


def _read_torch(
    packages: dict[str, str], conda_build: str, text: str, system: str
) -> TorchBuild | None:
    """Work out which build of torch is installed, from the best evidence that the text has."""
    version = packages.get("torch")
    if not version:
        return None
    if _find(r"^ROCM used to build PyTorch\s*: *(\d)", text):
        return TorchBuild(version, "rocm")
    built_with = _find(r"^CUDA used to build PyTorch\s*: *(\S+)", text) or ""
    if built_with.lower() == "none" or "cpu" in conda_build or "cpuonly" in packages:
        return TorchBuild(version)

    cuda = _stated_cuda(built_with, conda_build) or torch_builds.cuda_of_tag(version)
    # Failing that, the CUDA runtime that was installed beside torch tells which build it is.
    runtimes = _fitting_cuda_runtimes(packages, version)
    if not cuda and len(runtimes) == 1:
        cuda = runtimes[0]
    build = torch_builds.usual_build(version, system, cuda)
    has_evidence = "+" in version or cuda or runtimes
    if has_evidence or build.assumption:
        return build
    return replace(build, assumption=f"torch {version} is the usual build, {build.label}")


def _stated_cuda(built_with: str, conda_build: str) -> str | None:
    """Return the CUDA that collect_env states, or else one in a build like "py3.11_cuda12.1_0"."""
    match = re.fullmatch(r"(\d\d)\.(\d+)", built_with)
    match = match or re.search(r"cuda(\d\d)\.?(\d)", conda_build)
    return f"{match[1]}.{match[2]}" if match else None


def _fitting_cuda_runtimes(packages: dict[str, str], torch_version: str) -> list[str]:
    """Return the installed CUDA runtimes for which this torch release has an official build."""
    row = torch_builds.row_of(torch_version)  # by CUDA version
    runtimes = [
        minor(version)
        for name, version in sorted(packages.items())
        if name.startswith("nvidia-cuda-runtime")
    ]
    # A release that the table lacks may have a build for any of them.
    return [cuda for cuda in runtimes if row is None or cuda in row["builds"]]
