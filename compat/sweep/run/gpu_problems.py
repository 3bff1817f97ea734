"""Decides whether what went wrong in reading the GPUs should stop a session.

Checks that fell back to the CPU would look like results for this machine's GPU. So where that GPU
cannot be used they do not run, unless the user asked for the CPU.
"""

from compat.facts import table
from compat.machine import binaries
from compat.machine.interpreter import Interpreter
from compat.machine.snapshot import Driver, GpuProblem
from compat_harness import stack

_NO_DRIVER = "nvml-not-found"  # the trouble of any machine without NVIDIA's driver, and no fault


def wants_gpu(environment: Interpreter) -> bool:
    """Say whether this environment's torch is built for CUDA, and the user leaves it a GPU."""
    is_cuda_build = bool(binaries.version_file(environment.package_folder("torch")).get("cuda"))
    return is_cuda_build and not stack.are_gpus_hidden_on_purpose()


def why_no_gpu(driver: Driver) -> str | None:
    """Return why an installed driver offers no GPU. None if it offers one, or is not installed."""
    kinds = {trouble.kind for trouble in driver.troubles}
    if driver.gpus or not kinds or _NO_DRIVER in kinds:
        return None
    return str(stack.no_usable_gpu("; ".join(map(_in_words, driver.troubles))))


def warning(driver: Driver) -> str | None:
    """Return the troubles that a user should hear of, though the session goes on."""
    troubles = [trouble for trouble in driver.troubles if trouble.kind != _NO_DRIVER]
    if not troubles:
        return None
    outcome = "The sweep goes on with the GPUs that answer" if driver.gpus else "Using the CPU"
    return f"{outcome}: {'; '.join(map(_in_words, troubles))}. See `compat doctor`."


def _in_words(trouble: GpuProblem) -> str:
    message: str = table("gpu_troubles")[trouble.kind]["message"]
    # The messages are `compat doctor`'s. What follows ", so" is the consequence for its answers.
    return message.partition(", so ")[0].format(trouble.detail)
