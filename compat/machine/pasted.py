"""Someone else's machine, from the doctor's JSON or from pasted command output."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from compat.errors import InputError
from compat.facts import gpus, torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.files import read_output
from compat.machine.packages import is_ml
from compat.machine.snapshot import Driver, Gpu, Snapshot, Trouble
from compat_harness.versions import minor

_LIMIT_MB = 4
_LONGEST_LINE = 600
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")
_PREFIX = re.compile(r"^(?:[>\s]|[-*] |\[(?:pip3?|conda|mamba|uv)\])*")
_VERSION = r"(\d[\w.+!]*)"
_PACKAGE_LINES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"([\w.-]+) ?={{1,3}} ?{_VERSION}(?:=(\S+))?(?:\s.*)?$",  # pip freeze, conda export
        r"([\w.-]+) @ \S*/[\w.]+-(\d[\w.+%]*)-[^/\s]*\.whl\S*()$",  # pip freeze of a wheel
        rf"`?([\w-]+)`? version(?: \([^)]*\))?: *{_VERSION}().*$",  # transformers env, collect_env
        rf"([\w.-]+)\s+{_VERSION}(?:\s+(\S+)(?:\s+\S+)?)?$",  # pip list, conda list
    )
]
_GPU_LINES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\|\s+\d+\s+(\S.*?)\s+(?:On|Off|WDDM|TCC|MCDM)\s*\|",  # nvidia-smi
        r"(?:GPU models and configuration\s*:\s*)?GPU \d+\s*: (.+?)(?: \(UUID.*)?$",
        r"GPU models and configuration\s*: (?!Could not)(.+)",
        r"((?:NVIDIA|Tesla|Quadro) [^,|]+),",  # nvidia-smi --format=csv
        r"(?:GPU type|Product Name)\s*: (.+)",
    )
]
_RENAMED = {"pytorch": "torch", "flashinfer": "flashinfer-python"}
_NOT_PACKAGES = {"python", "driver", "cuda", "libc", "gcc", "cmake", "clang", "nvidia-smi"}


def read(name: str) -> Snapshot:
    origin = "standard input" if name == "-" else Path(name).name
    return parse(read_output(Path(name), _LIMIT_MB), origin)


def parse(text: str, origin: str) -> Snapshot:
    if text.lstrip().startswith("{"):
        return _from_json(text, origin)
    raw = _COLOUR.sub("", text).splitlines()
    lines = [_PREFIX.sub("", line[:_LONGEST_LINE]).strip() for line in raw]
    text = "\n".join(filter(None, lines))
    packages: dict[str, str] = {}
    builds: dict[str, str] = {}
    for name, version, build in _packages(lines):
        if name not in packages or ("+" in version and "+" not in packages[name]):
            packages[name] = version
        builds.setdefault(name, build)
    driver = Driver(
        version=_first(
            r"(?:driver version\s*:|^(?:NVIDIA|Tesla|Quadro) [^|\n]*,) *(\d{3}\.[\d.]*\d)", text
        ),
        cuda=_first(r"^(?:\|.*)?CUDA Version\s*: *(\d+\.\d+)", text, 0),
        gpus=tuple(_gpus(lines)),
    )
    if not driver.gpus:
        driver = replace(driver, troubles=(Trouble("no-gpu-in-text"),))
    listed = {name: version for name, version in packages.items() if name not in _NOT_PACKAGES}
    if not driver.gpus and not listed.keys() & {"torch", "transformers", "flash-attn", "pip"}:
        raise InputError(
            f"{origin}: found no GPU, torch or transformers; paste the output of nvidia-smi, "
            "pip list, pip freeze, conda list, transformers env or collect_env"
        )
    system = _system(text)
    return Snapshot(
        origin=origin,
        system=system,
        wsl=bool(re.search("microsoft-standard", text, re.IGNORECASE)),
        machine="aarch64" if re.search("aarch64", text) else None,
        assumptions=tuple(
            f"{name} is absent: it is listed, but with no version"
            for name in map(canonicalize_name, re.findall(r"^([\w.-]+) @ ", text, re.MULTILINE))
            if is_ml(name) and name not in listed
        ),
        python=packages.get("python"),
        glibc=_first(r"glibc-?(\d+\.\d+)", text),
        driver=driver,
        packages=listed,
        torch=_torch(listed, builds.get("torch", ""), text, system),
    )


def _first(pattern: str, text: str, flags: int = re.IGNORECASE) -> str | None:
    match = re.search(pattern, text, flags | re.MULTILINE)
    return match[1] if match else None


def _packages(lines: list[str]) -> Iterator[tuple[str, str, str]]:
    for line in lines:
        if match := next(filter(None, (each.match(line) for each in _PACKAGE_LINES)), None):
            name, version = canonicalize_name(match[1]), re.sub("%2[Bb]", "+", match[2])
            try:
                Version(version)
            except InvalidVersion:
                continue
            yield _RENAMED.get(name, name), version, match[3] or ""


def _gpus(lines: list[str]) -> Iterator[Gpu]:
    """From the one kind of listing that identifies most: nvidia-smi cuts long names short."""
    listings = [
        [_gpu(match[1]) for match in map(pattern.match, lines) if match] for pattern in _GPU_LINES
    ]
    yield from max(listings, key=lambda found: (sum(bool(g.capability) for g in found), len(found)))


def _gpu(text: str) -> Gpu:
    stated = re.fullmatch(r"(.+?) \((\d+\.\d)\b.*", text)  # as the doctor prints it
    if stated:
        return Gpu(stated[1], stated[2])
    # A name cut short inside a number, such as "A10...", could be another product.
    whole = re.sub(r"[\w]*\.\.\.$", "", text) if text.endswith("...") else text
    return Gpu(text, gpus.identify(whole)[1])


def _system(text: str) -> str:
    named = _first(r"^(?:Platform|OS|Python platform)\s*: *(.+)", text) or ""
    if re.search(r"^(Microsoft )?Windows", named, re.I) or re.search(
        r"\bWDDM\b|^pywin32\b", text, re.M
    ):
        return "windows"
    return "darwin" if re.match("macOS|Darwin", named, re.IGNORECASE) else "linux"


def _torch(packages: dict[str, str], conda_build: str, text: str, system: str) -> TorchBuild | None:
    if not (version := packages.get("torch")):
        return None
    stated = _first(r"^CUDA used to build PyTorch\s*: *(\S+)", text) or ""
    if _first(r"^ROCM used to build PyTorch\s*: *(\d)", text):
        return TorchBuild(version, "rocm")
    if stated.lower() == "none" or "cpu" in conda_build or "cpuonly" in packages:
        return TorchBuild(version)
    numbers = re.fullmatch(r"(\d\d)\.(\d+)", stated) or re.search(r"cuda(\d\d)\.?(\d)", conda_build)
    runtimes = (v for name, v in sorted(packages.items()) if name.startswith("nvidia-cuda-runtime"))
    cuda = f"{numbers[1]}.{numbers[2]}" if numbers else torch_builds.cuda_of_tag(version)
    # With no tag, the CUDA runtime that was installed beside torch tells which build it is.
    official = (torch_builds.row_of(version) or {}).get("builds", {})
    hinted = [each for each in map(minor, runtimes) if each in official]
    build = torch_builds.usual_build(
        version, system, cuda or (hinted[0] if len(hinted) == 1 else None)
    )
    if "+" in version or cuda or hinted or build.assumption:
        return build
    return replace(build, assumption=f"torch {version} is the usual build, {build.label}")


def _from_json(text: str, origin: str) -> Snapshot:
    from pydantic import TypeAdapter

    try:
        document = json.loads(text)
        if document["schema"] != 1:
            raise InputError(f"{origin}: has schema {document['schema']!r}; upgrade compat")
        return replace(TypeAdapter(Snapshot).validate_python(document["machine"]), origin=origin)
    except (ValueError, KeyError, RecursionError) as error:
        raise InputError(f"{origin}: not the whole output of `compat doctor --json`") from error
