"""Reads the versions and the GPU that a log states, and returns them as a snapshot.

A listing, such as that of `pip list` or `nvidia-smi`, is trusted over a mention in passing, such as
"torch 2.1 on a 4090".
"""

import re
from dataclasses import replace

from packaging.utils import canonicalize_name

from compat.errors import InputError
from compat.explain.distributions import is_plain_word, known_distribution
from compat.explain.log.parsing import Log
from compat.facts import gpus, torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.machine import pasted
from compat.machine.snapshot import Gpu, Snapshot
from compat_harness.versions import is_version, minor, release

_SOURCE = "the log"

_PACKAGE_MENTION = re.compile(
    r"(?<![\w./\\-])(?P<name>[a-z][\w.-]{0,40}?[a-z\d])"
    # What may stand between the two, as in "torch.__version__ = " or "PyTorch version (GPU?): ".
    r"(?:\.__version__\)?\s*|[`*]{0,2} (?:API server )?version(?: \(GPU\?\))?(?: is)?|\nVersion)?"
    r"(?:[ :=.'\"`(*|-]{0,8})v?(?<![\d.])"
    r"(?P<version>\d{1,4}\.\d+(?:\.\d+){0,2}(?:\.?(?:post|dev|rc|a)\d+)?(?:\+[\w.]*\w)?)"
    # It is neither part of a path, nor a requirement such as "2.1 or later".
    r"(?![\d+/\\]|\.\d| ?[kMG]i?B| (?:or|and) (?:later|newer|above|higher))",
    re.IGNORECASE,
)
# What packages and installers print of their own versions, in other forms than the above.
_BANNERS = (
    (re.compile(r"LLM engine \(v(\d[\w.+]*)\)"), "vllm"),
    (re.compile(r"DeepSpeed info: version=(\d[\w.]*)"), "deepspeed"),
)
_ALREADY_SATISFIED = re.compile(
    r"already satisfied: ([\w.-]+)\S* in .{1,400}\((\d[\w.+]*)\)$", re.M
)
_PIPS_COMPLAINT = re.compile(
    r"([\w.-]+) (\d[\w.+]*) (?:requires|has requirement) .{1,200}?, "
    r"but you(?:'ll)? have ([\w.-]+) (\d[\w.+]*\w)"
)
# The words before a version that is wanted, or that something else was made with.
_NOT_INSTALLED = re.compile(
    r"(?:requires?|depends on|requested|(?:trained|built|compiled|saved) (?:with|for|against|using)"
    r"|(?:removed|deprecated|added|introduced) (?:in|since|from)|(?:up|down)grade to"
    r"|starting (?:in|from)|since|as of|Collecting|Uninstalling|uninstalled|installation:)"
    r"(?: the)? [`'\"]?$",
    re.IGNORECASE,
)
_ERROR_LINE = re.compile(r"[\w.]*(?:Error|Exception): ")
_WORDS_BEFORE = 40  # characters
_EGG_FOLDER = re.compile(r"-packages/(?P<name>\w+)-(?P<version>[\d.]+)-py")
_SIGNS_OF_WINDOWS = re.compile(r"\b[A-Z]:\\|\bWindows\b")
_PYTHON_FOLDER = re.compile(r"/python3\.?(?P<minor>\d{1,2})/", re.IGNORECASE)

_GPU_MENTION = re.compile(
    r"(?<![\w./+-])(?:(?:quadro|titan) )?"
    r"(?:(?:geforce )?[rg]tx ?(?:pro |a)?\d{3,4}(?: ?ti)?(?: ada)?|titan (?:rtx|xp|v)|dgx spark"
    r"|gb10|g?[hb][123]00|[ah]800|h20|[avp]100|a10g?|a[34]0|a[456]000|l40?s?"
    r"|l20|t4|p40?|k80|m[46]0)(?![a-z\d])"
    # A bare "4090", unless it looks like a line number or an amount of memory.
    r"|(?<![\w.:=/-])(?<!line )(?P<bare_number>[2-5]0[6-9]0)(?: ?ti)?(?![\w.:]| ?[MG]i?B)",
    re.IGNORECASE,
)
# Several errors give the capability of the GPU that they ran on, as "7.5", "sm_75" or "(7, 5)".
_CAPABILITY_MENTION = re.compile(
    r"(?:with CUDA capability|(?:has|is of) (?:compute|cuda) capability|your GPU has capability"
    r"|\(compute capability) \(?(?:sm_)?(?P<major>\d{1,2}?)(?:\.|, )?(?P<minor>\d)\b",
    re.IGNORECASE,
)
# The architectures that torch was compiled for, as its warning or `get_arch_list()` gives them.
_KERNEL_LIST = re.compile(
    r"(?:supports CUDA capabilities|get_arch_list\(\)\)?)"
    r"(?P<kernels>(?:[\s\[',]+(?:sm|compute)_\d+a?)+)"
)
# Such a list proves that torch is a CUDA build, but does not say for which CUDA.
_ASSUMED_CUDA = "12.0"


def snapshot_of(log: Log) -> Snapshot:
    """Return all that a log states about the machine on which it was written."""
    listed = _read_listings(log)
    mentioned = _mentioned_versions(log)
    mentioned_python = mentioned.pop("python", None)
    snapshot = replace(
        listed,
        packages={**mentioned, **listed.packages},
        python=listed.python or mentioned_python,
        system="windows" if _SIGNS_OF_WINDOWS.search(log.flat) else listed.system,
        driver=replace(listed.driver, gpus=_gpu_that_ran(log, listed)),
    )
    return replace(snapshot, torch=_torch_build(log, snapshot))


def _read_listings(log: Log) -> Snapshot:
    # Cleaning took the left edge of nvidia-smi's table for a prefix, so it is put back.
    lines = [f"| {line}" if line.endswith("|") else line for line in log.lines]
    lines = [line for line in lines if not _ERROR_LINE.match(line)]  # it may name what is wanted
    try:
        # The extra first line keeps a log that starts with "{" from being read as a saved snapshot.
        return pasted.parse("\n".join(["log", *lines]), _SOURCE)
    except InputError:
        return Snapshot(_SOURCE)


def _mentioned_versions(log: Log) -> dict[str, str]:
    """Return the version that is mentioned first for each package, and for "python"."""
    versions: dict[str, str] = {}
    text = log.without_headlines
    for mention in _PACKAGE_MENTION.finditer(text):
        word = mention["name"]
        name = "python" if word.lower() == "python" else known_distribution(word)
        before = text[max(mention.start() - _WORDS_BEFORE, 0) : mention.start()]
        is_doubtful = is_plain_word(name or "") and mention["version"].count(".") < 2
        if name and not is_doubtful and not _NOT_INSTALLED.search(before):
            versions.setdefault(name, mention["version"])
    # What a program printed of itself beats what the reporter remembers.
    for pattern, name in _BANNERS:
        if banner := pattern.search(text):
            versions[name] = banner[1]
    pairs = _ALREADY_SATISFIED.findall(text) + _EGG_FOLDER.findall(log.flat)
    for holder, version, other, others_version in _PIPS_COMPLAINT.findall(log.flat):
        pairs += [(holder, version), (other, others_version)]
    versions.update((canonicalize_name(name), version) for name, version in pairs)
    return {name: version for name, version in versions.items() if is_version(version)}


def _gpu_that_ran(log: Log, listed: Snapshot) -> tuple[Gpu, ...]:
    candidates = [gpu for gpu in (*listed.driver.gpus, *_mentioned_gpus(log)) if gpu.capability]
    mention = _CAPABILITY_MENTION.search(log.flat)
    if mention is None:
        return tuple(candidates[:1])
    # An error knows the GPU better than the reporter does, so a name must agree with it.
    capability = f"{mention['major']}.{mention['minor']}"
    agreeing = [gpu for gpu in candidates if gpu.capability == capability]
    return (agreeing[0] if agreeing else Gpu("GPU", capability),)


def _mentioned_gpus(log: Log) -> list[Gpu]:
    """Return the GPUs that are mentioned. Bare numbers come last, as they may be anything."""
    mentions = list(_GPU_MENTION.finditer(log.without_headlines))
    names = [mention[0] for mention in mentions if not mention["bare_number"]]
    names += [f"RTX {mention[0]}" for mention in mentions if mention["bare_number"]]
    return [_gpu_named(name) for name in names]


def _gpu_named(name: str) -> Gpu:
    """Return the GPU with this name, which stays as the log spells it."""
    # A DGX Spark is a computer, and the tables know it by its GPU.
    kind = gpus.look_up(re.sub("(?i)dgx spark", "gb10", name))
    return Gpu(name, kind.capability, vendor=kind.vendor)


def _torch_build(log: Log, snapshot: Snapshot) -> TorchBuild | None:
    """Return torch's build, with the kernels that the log lists if it lists any."""
    version = snapshot.packages.get("torch", "")
    build = snapshot.torch
    if version and build is None:
        build = torch_builds.usual_build(version, snapshot.system)
        if "+" not in version:
            # People leave out a tag such as "+cu118" when they mention a version.
            build = replace(build, assumption="the usual build")

    listed = _KERNEL_LIST.search(log.flat)
    if listed is None:
        return build
    kernels = tuple(re.findall(r"\w+", listed["kernels"]))
    cuda = build.cuda if build and build.cuda else _ASSUMED_CUDA
    return TorchBuild(version, "cuda", cuda, kernels)


def other_python_that_ran(log: Log, snapshot: Snapshot) -> str | None:
    """Return the Python in the traceback's paths, if the log states a different one."""
    paths = " ".join(frame.path for frame in log.frames)
    ran = {f"3.{int(folder['minor'])}" for folder in _PYTHON_FOLDER.finditer(paths)}
    if not ran or not snapshot.python or minor(snapshot.python) in ran:
        return None
    return max(ran, key=release)
