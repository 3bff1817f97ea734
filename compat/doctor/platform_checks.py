"""Findings about the driver, the GPUs, and whether this torch can use them."""

from collections.abc import Iterator

from compat.doctor.model import Finding, Severity, Workload
from compat.facts import cuda, gpus, table
from compat.facts.torch_builds import TorchBuild
from compat.machine.snapshot import Driver, Gpu, Snapshot
from compat_harness.versions import release, within

ERROR, WARNING, INFO = Severity


def torch_faults(torch: TorchBuild, driver: Driver, gpu: Gpu | None) -> Iterator[Finding]:
    """Why nothing at all would run. Their fix is the repair's install command."""
    if torch.problem:
        yield Finding("torch-broken", ERROR, f"torch {torch.version} cannot load: {torch.problem}")
    if gpu is None:
        return
    if not torch.cuda:
        kind = "CPU-only" if torch.accelerator == "cpu" else torch.accelerator
        message = f"torch {torch.version} is a {kind} build, and cannot use an NVIDIA GPU"
        yield Finding("torch-cpu-only", ERROR, message)
        return
    if _driver_is_too_old(torch, driver) and not driver.forward_compatible:
        yield _driver_finding(torch, driver, ERROR)
    if gpu.capability and not cuda.kernel_for(torch.kernels, gpu.capability, torch.cuda):
        dropped = cuda.is_too_old_for(torch.kernels, gpu.capability)
        code = "gpu-dropped" if dropped else "gpu-too-new"
        if torch.kernels_assumed:
            message = f"torch {torch.version} may have no kernels for compute capability"
            fix = "" if dropped else "see whether torch.cuda.get_arch_list() has it, or use --probe"
            yield Finding(code, WARNING, f"{message} {gpu.capability}", fix)
            return
        yield Finding(
            code,
            ERROR,
            f"torch {torch.label} has no kernels for compute capability {gpu.capability}, "
            f"only {cuda.named(torch.kernels)}",
        )


def _driver_is_too_old(torch: TorchBuild, driver: Driver) -> bool:
    if driver.cuda:
        major = release(driver.cuda)[0]
    elif driver.version:
        major = cuda.cuda_major_of_driver(driver.version) or 0
    else:
        return False
    return major < release(torch.cuda or "0")[0]


def _driver_finding(torch: TorchBuild, driver: Driver, severity: Severity) -> Finding:
    major = release(torch.cuda or "0")[0]
    floor = cuda.DRIVER_FLOORS.get(major)
    level = f" (CUDA {driver.cuda})" if driver.cuda else ""
    message = f"driver {driver.version or ''}{level} is too old for torch {torch.label}"
    if severity is WARNING:
        message += ", unless the cuda-compat library on LD_LIBRARY_PATH serves this GPU"
    newer = f"{floor} or later" if floor else f"one for CUDA {major}"
    return Finding("driver-too-old", severity, message, f"update the NVIDIA driver to {newer}")


def findings(snapshot: Snapshot, workload: Workload) -> Iterator[Finding]:
    driver, torch = snapshot.driver, snapshot.torch
    yield from _troubles(snapshot)
    if torch is None:
        yield Finding("torch-missing", WARNING, "torch is not installed")
        return
    for gpu in driver.gpus or [None]:
        yield from torch_faults(torch, driver, gpu)
    if driver.gpus and driver.forward_compatible and _driver_is_too_old(torch, driver):
        yield _driver_finding(torch, driver, WARNING)
    if not driver.gpus and (torch.accelerator in ("rocm", "xpu") or snapshot.system == "darwin"):
        name = {"rocm": "AMD (ROCm)", "xpu": "Intel (XPU)"}.get(torch.accelerator, "Apple (MPS)")
        message = f"{name} GPUs are not covered; these answers are for the CPU"
        yield Finding("accelerator-not-covered", WARNING, message, "test a path on the GPU itself")
    for gpu in driver.gpus:
        yield from _about_gpu(gpu, workload)


def _troubles(snapshot: Snapshot) -> Iterator[Finding]:
    for trouble in snapshot.driver.troubles:
        if row := table("gpu_troubles").get(trouble.kind):
            fix = row.get("fix_in_wsl", row["fix"]) if snapshot.wsl else row["fix"]
            message = row["message"].format(trouble.detail)
            yield Finding(trouble.kind, Severity(row["severity"]), message, fix)


def _about_gpu(gpu: Gpu, workload: Workload) -> Iterator[Finding]:
    if gpu.capability is None:
        message = f"the compute capability of {gpu.name} is not known"
        yield Finding("gpu-unknown", WARNING, message, "name it, as in --gpu sm_86")
        return
    if gpus.is_newer_than_tables(gpu.capability):
        message = f"compute capability {gpu.capability} is newer than compat's tables"
        yield Finding("gpu-unknown", WARNING, message, "upgrade compat, or run with --probe")
    dtype, model = workload.dtype_on(gpu), workload.model
    if dtype == "bfloat16" and within(gpu.capability, "<8"):
        message = f"{gpu.name} has no native bfloat16: it is slow, and most kernels refuse it"
        yield Finding("bfloat16-not-native", WARNING, message, "use float16 or float32")
    risky = ("overflows_float16", "may_overflow_float16")
    if dtype == "float16" and model and any(map(model.is_listed, risky)):
        message = f"{model.model_types[-1]} can overflow in float16"
        yield Finding(
            "float16-overflow", WARNING, message, "use float32 if you see NaN or nonsense"
        )
