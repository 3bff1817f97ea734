"""Reads the GPUs and their driver from the lines of a pasted report."""

import re
from dataclasses import replace

from compat.facts import gpus
from compat.facts.vendors import VENDORS
from compat.machine.snapshot import Driver, Gpu, GpuProblem

# Each pattern has the GPU's `name`, and may have the `indices` of all GPUs that have that name.
_GPU_LINES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\|\s+\d+\s+(?P<name>\S.*?)\s+(?:On|Off|WDDM|TCC|MCDM)\s*\|",  # nvidia-smi
        # nvidia-smi -L, SGLang, and collect_env with several GPUs
        r"(?:GPU models and configuration\s*:\s*)?GPU (?P<indices>[\d,]+)\s*: (?P<name>.+?)"
        r"(?: \(UUID.*)?$",
        r"GPU models and configuration\s*: (?!GPU \d)(?P<name>.+)",  # collect_env with one
        r"(?P<name>(?:NVIDIA|Tesla|Quadro) [^,|]+),",  # nvidia-smi --format=csv
        r"(?:GPU type|Product Name)\s*: (?P<name>.+)",  # transformers env, nvidia-smi -q
        r"(?:Accelerator|CUDA device)(?:\(s\))?: (?P<name>[^,]+)",  # diffusers and trl
        r"(?:Name|Device): cuda:\d+ (?P<name>[^:]+)",  # ComfyUI
        r"\W*(?:GPU: )?(?P<name>[\w -]+)\. (?:Num GPUs|Max memory)",  # Unsloth
        r"(?:GPUs?|GPU model|GPU name|Graphics card)\s*: (?P<name>[^,|(]*\d[^,|(]*)",  # as typed
    )
]
# What tools write where they have no GPU to name.
_PLACEHOLDER = re.compile(r"no cuda|could not|n/?a$|none$|not |cpu$|mps$|<", re.IGNORECASE)
_WITH_CAPABILITY = re.compile(r"(.+?) \((\d+\.\d|gfx[\da-f]+|M\d)\b.*")  # as ROCm or compat adds it
# SGLang states it by that name, and Unsloth just before the toolkit's version.
_STATED_CAPABILITY = re.compile(
    r"(?:Compute Capability: |CUDA ?[:=] (?=[\d.]+ CUDA Toolkit))(\d+\.\d)\b"
)
_STATED_TARGET = re.compile(r"\bgfx\d{2,3}[\da]\b")  # AMD's
# The name of a product in a sentence. It counts only if no tool has listed a GPU.
_NAMED_IN_PASSING = re.compile(
    r"\b(?:[RG]TX ?\d{3,4}(?: ?Ti| Super)?|[AHVB][12]00|H20|L40S?|Tesla \w+|MI\d{3}X?)\b"
)
_STATED_MEMORY = re.compile(r"\dMiB */ *(\d{3,6})MiB *\|")
# After a label, or in the column that follows the name in nvidia-smi --format=csv.
_DRIVER_VERSION = re.compile(
    r"(?:driver version\s*:|^(?:NVIDIA|Tesla|Quadro) [^|\n]*,) *(\d{3}\.[\d.]*\d)",
    re.IGNORECASE | re.MULTILINE,
)
# The case matters: only nvidia-smi writes "Version", and other tools mean another CUDA.
_DRIVER_CUDA = re.compile(r"^(?:\|.*)?CUDA Version\s*: *(\d+\.\d+)", re.MULTILINE)
_TORCH_SEES_GPU = re.compile(
    r"^(?:(?:Is )?(?:CUDA|ROCM) available\s*: *|PyTorch version.*: \S+ \()"
    r"(True|False|Yes|No|CUDA|GPU|NA)\b",
    re.IGNORECASE | re.MULTILINE,
)
_NO_CUDA = re.compile(r"^GPU models and configuration\s*: No CUDA", re.MULTILINE)


def read(lines: list[str]) -> Driver:
    """Return the driver and the GPUs that the lines show."""
    text = "\n".join(lines)
    found = _with_stated_facts(_most_useful_listing(lines) or _named_in_passing(text), text)
    version, cuda = _DRIVER_VERSION.search(text), _DRIVER_CUDA.search(text)
    sees_gpu = _TORCH_SEES_GPU.search(text)
    says_there_is_none = _NO_CUDA.search(text)
    return Driver(
        version=version[1] if version else None,
        cuda=cuda[1] if cuda else None,
        gpus=tuple(found),
        troubles=() if found or says_there_is_none else (GpuProblem("no-gpu-in-text"),),
        torch_sees_gpu=sees_gpu[1].lower() not in ("false", "no", "na") if sees_gpu else None,
    )


def _most_useful_listing(lines: list[str]) -> list[Gpu]:
    """Return the listing that identifies the most GPUs. nvidia-smi cuts long names short."""
    listings = []
    for pattern in _GPU_LINES:
        listing = []
        for match in filter(None, map(pattern.match, lines)):
            count = (match.groupdict().get("indices") or "").count(",") + 1
            if not _PLACEHOLDER.match(match["name"].strip()):
                listing += [_gpu_named(match["name"].strip())] * count
        listings.append(listing)

    def usefulness(listing: list[Gpu]) -> tuple[int, int]:
        identified = [gpu for gpu in listing if gpu.capability]
        return len(identified), len(listing)

    return max(listings, key=usefulness)


def _named_in_passing(text: str) -> list[Gpu]:
    """Return the GPU that a text mentions, if it mentions just one kind."""
    named = [_gpu_named(name) for name in _NAMED_IN_PASSING.findall(text)]
    is_one_kind = len({gpu.capability for gpu in named}) == 1
    return [replace(named[0], memory_mib=None)] if is_one_kind and named[0].capability else []


def _gpu_named(name: str) -> Gpu:
    """Return the GPU with this name. Its capability is None if the name does not settle it."""
    if stated := _WITH_CAPABILITY.fullmatch(name):
        by_name, by_capability = gpus.look_up(stated[1]), gpus.look_up(stated[2])
        return Gpu(stated[1], stated[2], by_name.memory_mib, vendor=by_capability.vendor)
    # A word that was cut short is dropped, since "A10..." could be an A10 or an A100.
    kind = gpus.look_up(re.sub(r"\w*\.\.\.$", "", name))
    memory_mib = None if name.endswith("...") else kind.memory_mib
    return Gpu(name, kind.capability, memory_mib, vendor=kind.vendor)


def _with_stated_facts(found: list[Gpu], text: str) -> list[Gpu]:
    """Return the GPUs with any size and capability that the text states, which beat the tables."""
    sizes = _STATED_MEMORY.findall(text)
    if len(sizes) == len(found):
        found = [replace(gpu, memory_mib=int(size)) for gpu, size in zip(found, sizes, strict=True)]
    capabilities = {*_STATED_CAPABILITY.findall(text), *_STATED_TARGET.findall(text)}
    if len(capabilities) != 1:
        return found
    [capability] = capabilities
    return [
        replace(gpu, capability=capability)
        if VENDORS[gpu.vendor].parse_architecture(capability)
        else gpu
        for gpu in found
    ]
