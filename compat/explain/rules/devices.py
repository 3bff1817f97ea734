"""Rules for a GPU, driver and torch build that do not fit, by the doctor's tables."""

import re
from collections.abc import Iterator
from dataclasses import replace

from compat.doctor import package_checks, platform_checks, repair, whatif
from compat.doctor.commands import Commands
from compat.doctor.model import Severity
from compat.explain.clues import Clue, Rule, distribution_of
from compat.explain.model import Diagnosis
from compat.facts import cuda, gpus, table
from compat.machine.snapshot import Driver, Gpu, Snapshot
from compat_harness.versions import minor, release, within

_OWN_KERNELS = ("xformers", "vllm", "bitsandbytes", "flashinfer", "sageattention", "flash_attn")
_CULPRITS = {"driver-too-old": "driver"}


def described(gpu: Gpu | None) -> str:
    if gpu is None or gpu.capability is None:
        return "this GPU"
    generation = f"{name}, " if (name := gpus.architecture_of(gpu.capability)) else ""
    return f"the {gpu.name} ({generation}compute capability {gpu.capability})"


def _other_build(snapshot: Snapshot) -> tuple[str, str]:
    """Advice and a command for an official CUDA build that suits the GPU and the driver."""
    if not snapshot.driver.gpus:
        snapshot = replace(snapshot, driver=replace(snapshot.driver, gpus=(Gpu("GPU", None),)))
    builds = whatif.fitting_builds(snapshot)
    if not builds:
        return "No official build suits both this GPU and this driver.", ""
    oldest = min(builds, key=lambda each: (release(each.version), release(each.cuda or "0")))
    advice = f"That is the CUDA build {builds[0].label}"
    if within(oldest.version, ">=2.7") and oldest != builds[0]:
        advice += f"; the oldest that fits is {oldest.label}"
    return f"{advice}.", repair.with_build(snapshot, builds[0]).command(None) or ""


def _no_kernel(clue: Clue) -> Diagnosis:
    gpu, torch = clue.gpu, clue.snapshot.torch
    capability = gpu.capability if gpu else None
    is_read = torch and capability and torch.kernels and not torch.assumption
    torch_fits = is_read and torch and cuda.kernel_for(torch.kernels, capability or "", torch.cuda)
    is_torchs_word = clue.says("not compatible with the current PyTorch|PyTorch no longer supports")
    inner = next((each.top for each in clue.callers[:1] if each.top in _OWN_KERNELS), None)
    inner = inner or next(
        (top for top in _OWN_KERNELS if clue.says(rf"CUDA error \(\S*{top[:8].replace('_', '.')}")),
        None,
    )
    if not is_torchs_word and (inner or torch_fits):
        package = distribution_of(inner or "")
        cause = (
            f"{package or 'A compiled extension'} was built without kernels for {described(gpu)}."
        )
        arch = f"TORCH_CUDA_ARCH_LIST={capability}" if capability else "TORCH_CUDA_ARCH_LIST set"
        advice = f"Upgrade it, or rebuild it from source with {arch}, or do without it."
        return Diagnosis(
            "extension-no-kernel", package or "torch", "high" if inner else "low", cause, advice
        )
    return _torch_lacks_gpu(clue.snapshot)


def _torch_lacks_gpu(snapshot: Snapshot) -> Diagnosis:
    gpu, torch = next(iter(snapshot.driver.gpus), None), snapshot.torch
    if not gpu or not gpu.capability:
        cause = "The torch build has no kernels for this GPU, which is too new or too old for it."
        advice = "That names the build to install. An RTX 50 needs cu128 or later; Pascal, cu126."
        return Diagnosis("gpu-no-kernel", "torch", "medium", cause, advice, "compat doctor")
    is_dropped = within(gpu.capability, "<7.5")
    if torch and torch.kernels and not cuda.kernel_for(torch.kernels, gpu.capability, torch.cuda):
        is_dropped = cuda.is_too_old_for(torch.kernels, gpu.capability)
    build = f"torch {torch.version}" if torch and torch.version else "This torch build"
    reason = "it has dropped GPUs that old" if is_dropped else "the GPU is newer than the build"
    cause = f"{build} has no kernels for {described(gpu)}: {reason}."
    code = "gpu-dropped" if is_dropped else "gpu-too-new"
    return Diagnosis(code, "torch", "high", cause, *_other_build(snapshot))


def _cpu_only(clue: Clue) -> Diagnosis:
    if clue.snapshot.system == "darwin" or clue.says(r"\bmacOS\b|\bMacBook|/Users/\w+/"):
        cause = "The code asks for CUDA, and torch for macOS has none."
        return Diagnosis(
            "torch-cpu-only", "torch", "medium", cause, 'Use the device "mps" or "cpu".'
        )
    cause = "The installed torch is a CPU-only build"
    cause += ", which is what a plain pip install gives on Windows" * (
        clue.snapshot.system == "windows"
    )
    stated = re.search(r"CUDA Version: (\d+\.\d)", clue.log.flat)
    driver = replace(clue.snapshot.driver, cuda=stated[1] if stated else clue.snapshot.driver.cuda)
    advice, command = _other_build(replace(clue.snapshot, driver=driver))
    command = command and f"pip uninstall -y torch && {command}"
    return Diagnosis("torch-cpu-only", "torch", "high", f"{cause}.", advice, command)


def _old_driver(clue: Clue) -> Diagnosis:
    found, snapshot = clue.match.groupdict().get("found"), clue.snapshot
    level = f"{int(found) // 1000}.{int(found) % 1000 // 10}" if found else snapshot.driver.cuda
    cause = "The NVIDIA driver is too old for the CUDA that this torch was built with"
    if not level:
        advice = "Update the driver, or install a torch built for an older CUDA."
        return Diagnosis("driver-too-old", "driver", "high", f"{cause}.", advice, "compat doctor")
    torch = snapshot.torch
    needed = max(release(level)[0] + 1, release(torch.cuda or "0")[0] if torch else 0)
    floor = cuda.DRIVER_FLOORS.get(needed, "the newest")
    build, command = _other_build(
        replace(snapshot, driver=Driver(cuda=level, gpus=snapshot.driver.gpus))
    )
    advice = f"{build} Or update the driver to {floor} or later."
    return Diagnosis(
        "driver-too-old", "driver", "high", f"{cause}: it stops at CUDA {level}.", advice, command
    )


def _flash_needs_ampere(clue: Clue) -> Diagnosis:
    gpu = clue.gpu
    if gpu and within(gpu.capability or "0", ">9"):
        cause = f"flash-attn before 2.7.3 refuses any GPU after Hopper, such as {described(gpu)}."
        command = Commands(clue.snapshot).rebuild("flash-attn", "2.8.3")
        return Diagnosis("flash-attn-too-old", "flash-attn", "high", cause, "Or use sdpa.", command)
    cause = "FlashAttention 2 needs compute capability 8.0 (Ampere), and "
    if gpu and within(gpu.capability or "0", ">=8"):
        cause += f"the process ran on an older GPU than {described(gpu)} that the report names."
    else:
        cause += f"{described(gpu)} is older." + " Turing (T4, RTX 20) and Volta are." * (not gpu)
    advice = 'Load with attn_implementation="sdpa" or "eager", or use an Ampere or newer GPU.'
    if clue.says(r"gemma-?2\b|gpt[-_]oss"):
        advice = (
            'Run it in transformers with attn_implementation="eager", or use an Ampere or newer '
            "GPU. sdpa would drop this model's softcap or sinks."
        )
    return Diagnosis("flash-needs-ampere", "gpu", "high", cause, advice)


def _no_bfloat16(clue: Clue) -> Diagnosis:
    gpu = clue.gpu if clue.gpu and within(clue.gpu.capability or "0", "<8") else None
    cause = f"bfloat16 needs compute capability 8.0 (Ampere), and {described(gpu)} is older."
    advice = "Use float16: dtype=torch.float16, fp16=True in a Trainer, or --dtype half in vLLM."
    advice += " Gemma 3 overflows in float16, and needs float32." * clue.says("gemma-?3")
    return Diagnosis("bfloat16-unsupported", "gpu", "high", cause, advice)


def _torchvision(clue: Clue) -> Diagnosis:
    torch, vision = (clue.snapshot.packages.get(each) for each in ("torch", "torchvision"))
    wanted = package_checks.torchvision_for(torch) if torch else None
    cause = f"torchvision{f' {vision}' * bool(vision)} is built for another torch or another CUDA"
    cause += f" than torch {torch}." if torch else "."
    advice = "Reinstall torch and torchvision together, as a matching pair from one index."
    command = "pip install --upgrade --force-reinstall torch torchvision"
    if wanted and not (vision and within(vision, wanted)):
        command = Commands(clue.snapshot).install({"torchvision": wanted})
    return Diagnosis("torchvision-skew", "torchvision", "high", cause, advice, command)


def _torch_taken_for_absent(clue: Clue) -> Diagnosis | None:
    if not (
        clue.match[0].startswith("Disabling")
        or any(f.top == "transformers" for f in clue.callers[:1])
    ):
        return None
    stated = clue.snapshot.packages.get("transformers")
    floor = clue.match.groupdict().get("floor") or (
        stated and package_checks.floor("torch", stated)
    )
    floors = table("pairs")["torch_floor"].values()
    cause = "This transformers treats the installed torch as absent, because it is too old"
    is_known = floor and floor != "0"
    cause += f": it needs {floor}." if is_known else ". 5.1 needs torch 2.4, and 5.20 needs 2.6."
    wanted = minor(floor) if floor and is_known else max(floors)
    advice = 'Or keep torch, and go back: pip install "transformers<5"'
    return Diagnosis(
        "torch-too-old", "torch", "high", cause, advice, f'pip install "torch>={wanted}"'
    )


def from_versions(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """What the doctor finds in the stated versions alone."""
    torch, gpu = snapshot.torch, next(iter(snapshot.driver.gpus), None)
    is_read = torch and not torch.assumption and (torch.cuda or "+cpu" in torch.version)
    faults = platform_checks.torch_faults(torch, snapshot.driver, gpu) if torch and is_read else ()
    for each in (f for f in faults if f.severity is Severity.ERROR):
        if each.code.startswith("gpu-"):
            yield _torch_lacks_gpu(snapshot)
        else:
            culprit = _CULPRITS.get(each.code, "torch")
            yield Diagnosis(
                each.code, culprit, "medium", f"{each.message}.", *_other_build(snapshot)
            )
    for each in package_checks.findings(snapshot, train=False):
        if each.severity is Severity.ERROR:
            command = Commands(snapshot).install(each.moves) if each.moves else ""
            advice = each.fix or "Upgrade torch." * (not command)
            culprit = next(iter(each.moves), "torch")
            yield Diagnosis(each.code, culprit, "medium", f"{each.message}.", advice, command)


RULES = (
    Rule(r"with CUDA \d+ \(you have [\d.]+\+cpu", _cpu_only, warning=True),
    Rule(r"no kernel image is available for execution", _no_kernel, warning=True),
    Rule(
        r"is not compatible with the current PyTorch installation"
        r"|PyTorch no longer supports this GPU|Minimum and Maximum cuda capability supported",
        _no_kernel,
        warning=True,
    ),
    Rule(r"Torch not compiled with CUDA enabled|has no attribute '_cuda_setDevice'", _cpu_only),
    Rule(r"driver on your system is too old \(found version (?P<found>\d{4,5})", _old_driver, True),
    Rule(r"CUDA driver version is insufficient for CUDA runtime", _old_driver, warning=True),
    Rule(
        r"FlashAttention(?: ?2)? only supports Ampere|Expected is_sm90 \|\| is_sm8x"
        r"|is not supported for Flash Attention|FA2 is only supported on devices with compute",
        _flash_needs_ampere,
    ),
    Rule(
        r"(?i:bfloat16 is only supported on (?:GPUs|Ampere|A100)|Feature '\.bf16' requires"
        r"|does(?: not|n't) support (?:bfloat16|bf16)|bf16 is only supported on A100)"
        r"|cutlassF: no kernel found to launch",
        _no_bfloat16,
    ),
    Rule(
        r"operator torchvision::\w+ does not exist|Couldn't load custom C\+\+ ops"
        r"|module 'torchvision' has no attribute 'extension'|Could not run 'torchvision::"
        r"|PyTorch and torchvision were compiled with different",
        _torchvision,
    ),
    Rule(r"name '(?:nn|torch|LRScheduler)' is not defined", _torch_taken_for_absent),
    Rule(
        r"Disabling PyTorch because PyTorch >= (?P<floor>\d+\.\d+)", _torch_taken_for_absent, True
    ),
)
