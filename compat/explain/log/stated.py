"""The versions and the GPU that a report states, in a listing or in passing."""

import re
from dataclasses import replace

from packaging.utils import canonicalize_name

from compat.errors import InputError
from compat.explain.log.parsing import Log
from compat.facts import gpus, torch_builds
from compat.facts.torch_builds import TorchBuild
from compat.machine import pasted
from compat.machine.snapshot import Gpu, Snapshot
from compat_harness.versions import release

_PACKAGE = re.compile(
    r"(?<![\w.-])(?:py)?(torch(?:vision|audio)?|transformers|accelerate|peft|trl|diffusers|numpy"
    r"|flash[-_]att(?:n|ention)|huggingface[-_]hub|sentence[-_]transformers|tokenizers|xformers"
    r"|triton|bitsandbytes|datasets|python)"
    r"(?:\.__version__\)?\s*|`? version(?: \(GPU\?\))?(?: is)?|\nVersion)?"
    r"[ :=.'\"`(-]{0,4}v?(\d{1,2}\.\d+(?:\.\d+)?(?:\.?(?:post|dev|rc|a)\d+)?(?:\+[\w.]*\w)?)"
    r"(?![\d+/\\]| (?:or|and) (?:later|newer|above|higher))",
    re.IGNORECASE,
)
_GPU = re.compile(
    r"(?<![\w./+-])(?:(?:quadro|titan) )?"
    r"(?:(?:geforce )?[rg]tx ?(?:pro |a)?\d{3,4}(?: ?ti)?(?: ada)?|titan (?:rtx|xp|v)|dgx spark"
    r"|gb10|g?[hb][123]00|[ah]800|h20|[avp]100|a10g?|a[34]0|a[456]000|l40?s?"
    r"|l20|t4|p40?|k80|m[46]0)(?![a-z\d])"
    r"|(?<![\w.:=/-])(?<!line )([2-5]0[6-9]0)(?: ?ti)?(?![\w.:]| ?[MG]i?B)",
    re.IGNORECASE,
)
_CAPABILITY = re.compile(
    r"(?:with CUDA capability|(?:has|is of) (?:compute|cuda) capability|your GPU has capability"
    r"|\(compute capability) \(?(?:sm_)?(\d{1,2}?)(?:\.|, )?(\d)\b",
    re.IGNORECASE,
)
_KERNELS = re.compile(
    r"(?:supports CUDA capabilities|get_arch_list\(\)\)?)((?:[\s\[',]+(?:sm|compute)_\d+a?)+)"
)
_OTHER_NAMES = {"flash-attention": "flash-attn"}


def snapshot_of(log: Log) -> Snapshot:
    try:
        # The table that nvidia-smi draws has lost its left edge with the other prefixes.
        listing = (f"| {line}" if line.endswith("|") else line for line in log.lines)
        snapshot = pasted.parse("\n".join(["log", *listing]), "the log")
    except InputError:
        snapshot = Snapshot("the log")
    mentioned = {}
    for name, version in reversed(_PACKAGE.findall(log.prose)):
        mentioned[_OTHER_NAMES.get(canonicalize_name(name), canonicalize_name(name))] = version
    # An egg's folder says what really ran.
    mentioned.update(re.findall(r"-packages/(transformers|torch)-([\d.]+)-py", log.flat))
    python = mentioned.pop("python", None)
    packages = {**mentioned, **snapshot.packages}
    is_windows = re.search(r"\b[A-Z]:\\|\bWindows\b", log.flat)
    snapshot = replace(
        snapshot,
        packages=packages,
        python=snapshot.python or python,
        system="windows" if is_windows else snapshot.system,
        driver=replace(snapshot.driver, gpus=_gpus(log, snapshot)),
    )
    return replace(snapshot, torch=_torch(log, snapshot))


def _gpus(log: Log, snapshot: Snapshot) -> tuple[Gpu, ...]:
    # An error message lists the GPUs that it would like to have.
    named = [*_GPU.finditer(log.prose)]
    names = [
        f"RTX {each[0]}" if each[1] else each[0] for each in sorted(named, key=lambda m: bool(m[1]))
    ]
    found = [Gpu(n, gpus.identify(re.sub("(?i)dgx spark", "gb10", n))[1]) for n in names]
    known = [each for each in (*snapshot.driver.gpus, *found) if each.capability]
    if stated := _CAPABILITY.search(log.flat):
        capability = f"{stated[1]}.{stated[2]}"
        same = (each for each in known if each.capability == capability)
        return (next(same, Gpu("GPU", capability)),)
    return tuple(known[:1])


def _torch(log: Log, snapshot: Snapshot) -> TorchBuild | None:
    version, build = snapshot.packages.get("torch"), snapshot.torch
    if version and not build:
        build = torch_builds.usual_build(version, snapshot.system)
        build = build if "+" in version else replace(build, assumption="the usual build")
    if listed := _KERNELS.search(log.flat):
        kernels = tuple(re.findall(r"\w+", listed[1]))
        cuda = build.cuda if build and build.cuda else "12.0"
        return TorchBuild(version or "", "cuda", cuda, kernels)
    return build


def python_that_ran(log: Log, snapshot: Snapshot) -> str | None:
    """The version in the traceback's paths, if the report states another."""
    ran = re.findall(r"/python(3)\.?(\d{1,2})/", " ".join(f.path for f in log.frames), re.I)
    versions = {(int(major), int(minor)) for major, minor in ran}
    if snapshot.python and versions and release(snapshot.python)[:2] not in versions:
        return "{}.{}".format(*max(versions))
    return None
