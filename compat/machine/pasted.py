"""Builds the `Snapshot` of someone else's machine from text, for `compat doctor --from`.

The text is either `compat doctor --json`, or what people paste into a bug report: any mix of the
output of nvidia-smi, pip list, pip freeze, conda list, transformers env, and the collect_env of
torch, vLLM or SGLang. Lines that are not understood are passed over, and each guess is noted as
an assumption.
"""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from compat.errors import InputError
from compat.facts import declared_ranges, torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.machine import pasted_gpus
from compat.machine.packages import is_ml
from compat.machine.snapshot import Driver, Extension, Snapshot
from compat_harness.versions import is_version, minor, public

LIMIT_MB = 4
_LONGEST_LINE = 3000  # lines are cut to this, which keeps the patterns below fast
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")
# Markdown's quotes and bullets, a log's time, and collect_env's labels before a package.
_LINE_PREFIX = re.compile(
    r"^(?:[>\s]|[-*] |\[?\d{4}-\d\d-\d\d[T ][\d:.,+Z-]+\]?|\[(?:pip3?|conda|mamba|uv)\])*"
)
_EMPHASIS = re.compile(r"\*\*|`")

_VERSION = r"(\d[\w.+!]*)"
# Each pattern has three groups: the name, the version, and conda's build string if there is one.
_PACKAGE_LINES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"([\w.-]+) ?={{1,3}} ?{_VERSION}(?:=(\S+))?(?:\s.*)?$",  # pip freeze, conda export
        r"([\w.-]+) @ \S*/[\w.]+-(\d[\w.+%]*)-[^/\s]*\.whl\S*()$",  # pip freeze of a wheel
        # transformers env, and collect_env, which vLLM pads with spaces
        rf"\W{{0,3}}([\w-]+) version(?: \([^)]*\))? *: *v?{_VERSION}().*$",
        rf"([\w.-]+)\s+{_VERSION}(?:\s+(\S+)(?:\s+\S+)?)?$",  # pip list, conda list
    )
]
# A version anywhere in a line, as in SGLang's report, pip's own output or a sentence. Much else
# looks like it, so it counts only for names that are known, and after every other form.
_NAME_AND_VERSION = re.compile(
    r"(?:^|(?<=[\s\[\"'(]))([a-z][\w-]{0,40}?)(?: version|\.__version__\)?)?"
    r"(?: ?(?::|==?|->|\u2192) *| |-)"
    r"['\"]?v?(\d+\.[\w.+]*\w)(?![\w*]|\.\*)",
    re.IGNORECASE,
)
# A line with one of these names a version that is wanted, which need not be the one that is there.
_WANTS_A_VERSION = re.compile(
    r"requir|need|must|should|expect|upgrad|downgrad|uninstall|error|warning|deprecat|collecting",
    re.IGNORECASE,
)
# Python's prompt prints a value on the line after the question.
_ASKED_AT_THE_PROMPT = re.compile(r"(\.__version__\)?)[ \t]*\r?\n(?=['\"]?\d)")
_SPACED_TAG = re.compile(r"(?<=\d) \+ ?(?=cu\d|cpu|rocm)")  # as in "2.8.0 + cu129"
# The warning with which xformers says that it was built for another torch.
_XFORMERS_WARNING = re.compile(r"PyTorch (\d\S+) with CUDA \S+ \(you have (\d[^\s)]+)\)")
_UNSLOTH_BANNER = re.compile(r"\bUnsloth(?:: Fast \w+ patching release)? (\d{4}\.[\d.]*\d)")
_PACKAGE_FROM_ADDRESS = re.compile(r"^([\w.-]+) @ ", re.MULTILINE)
_OWN_REPORT = "### compat doctor"
_PIP_NAMES = {"pytorch": "torch", "flashinfer": "flashinfer-python"}
# Lines such as "GCC version: 11.4" look like a package's, and are not.
_NOT_PACKAGES = {
    "python", "driver", "cuda", "libc", "gcc", "cmake", "clang", "nvidia-smi", "rocm", "cudnn",
}  # fmt: skip
# With none of these and no GPU, the text is not a description of a machine.
_TELLING_PACKAGES = {"torch", "transformers", "flash-attn", "pip", "vllm", "sglang", "peft"}

_SIGN_OF_WINDOWS = re.compile(r"\bWDDM\b|^pywin32\b|\[MSC v\.|Platform ?[:=] Windows", re.MULTILINE)


def origin_of(name: str) -> str:
    """Return what messages call a file that the user named."""
    return "standard input" if name == "-" else Path(name).name


def parse(text: str, origin: str) -> Snapshot:
    """Return the snapshot that a text describes. `origin` is what messages call the text."""
    if text.lstrip().startswith("{"):
        return _from_json(text, origin)
    lines = _clean_lines(_SPACED_TAG.sub("+", _ASKED_AT_THE_PROMPT.sub(r"\1: ", text)))
    text = "\n".join(lines)
    versions, conda_builds = _read_versions(lines)
    packages = {name: version for name, version in versions.items() if name not in _NOT_PACKAGES}
    driver = pasted_gpus.read(lines)
    if not driver.gpus and _TELLING_PACKAGES.isdisjoint(packages) and _OWN_REPORT not in lines:
        raise InputError(
            f"{origin}: found no GPU, torch or transformers; paste the output of nvidia-smi, "
            "pip list, pip freeze, conda list, transformers env or collect_env. For a log or a "
            "traceback, use compat explain"
        )
    extensions = _reported_faults(text)
    packages = {**dict.fromkeys(extensions, "0"), **packages}  # its version may not be stated
    system = _read_system(text)
    machine = "aarch64" if "aarch64" in text else None
    build = conda_builds.get("torch", "")
    torch = _read_torch(packages, build, text, (system, machine), driver)
    return Snapshot(
        origin=origin,
        system=system,
        machine=machine,
        wsl="microsoft-standard" in text.lower(),  # the name of WSL's kernel
        python=versions.get("python"),
        glibc=_find(r"glibc-?(\d+\.\d+)", text),
        driver=driver,
        packages=packages,
        torch=torch,
        extensions=extensions,
        requirements=_requirements_among(packages, torch),
        assumptions=tuple(_unversioned_packages(text, packages)),
    )


def _from_json(text: str, origin: str) -> Snapshot:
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
    # Normalising turns a no-break space or a Chinese colon into the plain one.
    lines = _EMPHASIS.sub("", _COLOUR.sub("", unicodedata.normalize("NFKC", text))).splitlines()
    cleaned = (_LINE_PREFIX.sub("", line[:_LONGEST_LINE]).strip() for line in lines)
    return [line for line in cleaned if line]


def _find(pattern: str, text: str) -> str | None:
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
    # The doctor's own report lists what is installed, and its prose names versions that are not.
    for name, version in () if _OWN_REPORT in lines else _labelled_versions(lines):
        if name not in versions or version.startswith(f"{versions[name]}+"):
            versions[name] = version
    return versions, conda_builds


def _labelled_versions(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each known package that stands as in "PyTorch: 2.9.1", even among others on a line."""
    for line in lines:
        yield from (("unsloth", version) for version in _UNSLOTH_BANNER.findall(line))
        yield from (("torch", version) for _, version in _XFORMERS_WARNING.findall(line))
        is_about_a_wish = _WANTS_A_VERSION.search(line)
        for label, version in () if is_about_a_wish else _NAME_AND_VERSION.findall(line):
            name = _PIP_NAMES.get(canonicalize_name(label), str(canonicalize_name(label)))
            if (is_ml(name) or name == "python") and is_version(version):
                yield name, version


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


def _requirements_among(
    packages: dict[str, str], torch: TorchBuild | None
) -> dict[str, tuple[str, ...]]:
    """Return what the listed packages are known to require of one another."""
    # Beside a vendor's or a nightly torch, the other packages are built for it, whatever they say.
    is_usual_torch = (
        torch and torch.accelerator != "rocm" and not Version(torch.version).is_prerelease
    )
    comparable = [name for name in packages if name != "torch" or is_usual_torch]
    known = {
        name: tuple(
            line
            for line in declared_ranges.of(name, version)
            if Requirement(line).name in comparable
        )
        for name, version in packages.items()
    }
    return {name: lines for name, lines in known.items() if lines}


def _reported_faults(text: str) -> dict[str, Extension]:
    """Return the compiled packages that say in the text itself that they do not load."""
    warning = _XFORMERS_WARNING.search(text)
    if warning is None:
        return {}
    return {"xformers": Extension(faults=(f"it reports that it is built for torch {warning[1]}",))}


def _unversioned_packages(text: str, packages: dict[str, str]) -> Iterator[str]:
    """Yield an assumption for each ML package whose line gives an address but no version."""
    for name in map(canonicalize_name, _PACKAGE_FROM_ADDRESS.findall(text)):
        if is_ml(name) and name not in packages:
            yield f"{name} is absent: it is listed, but with no version"


# torch


def _read_torch(
    packages: dict[str, str],
    conda_build: str,
    text: str,
    platform: tuple[str, str | None],
    driver: Driver,
) -> TorchBuild | None:
    """Work out which build of torch is installed, from the best evidence that the text has."""
    version = packages.get("torch")
    if not version:
        return None
    system, machine = platform
    rocm = _find(r"^ROCM used to build PyTorch\s*: *(\d+\.\d+)", text)
    # Only a torch for ROCm would have named an AMD GPU, unless its own tag says otherwise.
    names_other_build = re.search(r"\+(cu\d|cpu)", version) or driver.torch_sees_gpu is False
    uses_amd = not names_other_build and any(gpu.vendor == "amd" for gpu in driver.gpus)
    if rocm or uses_amd:
        return TorchBuild(version, "rocm", rocm=torch_builds.usual_build(version).rocm or rocm)
    built_with = _find(r"^CUDA used to build PyTorch\s*: *(\S+)", text) or ""
    if built_with.lower() == "none" or "cpu" in conda_build or "cpuonly" in packages:
        return TorchBuild(version)

    cuda = _stated_cuda(built_with, conda_build) or torch_builds.cuda_of_tag(version)
    # Failing that, the CUDA runtime that was installed beside torch tells which build it is.
    runtimes = _fitting_cuda_runtimes(packages, version)
    if not cuda and len(runtimes) == 1:
        cuda = runtimes[0]
    build = torch_builds.usual_build(version, system, cuda, machine)
    if driver.torch_sees_gpu and not cuda and build.accelerator == "cpu" and system != "darwin":
        # It is not the usual build then, but conda's or a vendor's. Its kernels are anyone's guess.
        assumption = f"torch {version} has kernels for this GPU"
        like_linux = torch_builds.usual_build(public(version))
        return replace(like_linux, version=version, assumption=assumption, kernels_assumed=True)
    has_evidence = "+" in version or cuda or runtimes
    if has_evidence or build.assumption:
        return build
    return replace(build, assumption=f"torch {version} is the usual build, {build.label}")


def _stated_cuda(built_with: str, conda_build: str) -> str | None:
    """Return the CUDA that collect_env states, or else one in a build like "py3.11_cuda12.1_0"."""
    match = re.match(r"(\d\d)\.(\d+)", built_with)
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
