import pytest

from tests.explain.logs import (
    SITE,
    assert_diagnosed,
    traceback,
)

NEEDS_AMPERE = "RuntimeError: FlashAttention only supports Ampere GPUs or newer."
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution"
CASES = {
    "GPU is too old for flash-attn": (
        f"GPU: Tesla T4\n{NEEDS_AMPERE}",
        "gpu",
        "7.5",
    ),
    "GPU is too new for flash-attn": (
        f"RTX 5090\n{NEEDS_AMPERE}",
        "flash-attn",
        "2.7.3",
    ),
    "stated GPU suits flash-attn": (
        f"H100\n{NEEDS_AMPERE}",
        "gpu",
        "ran on an older GPU",
    ),
    "torch dropped the GPU": (
        f"GTX 1080, torch 2.8.0+cu128\n{NO_KERNEL}",
        "torch",
        "cu126",
    ),
    "old GPU, unknown torch": (
        f"V100\n{NO_KERNEL}",
        "torch",
        "dropped GPUs that old",
    ),
    "recent GPU, unknown torch": (
        f"T4\n{NO_KERNEL}",
        "torch",
        "newer than the build",
    ),
    "extension lacks the GPU": (
        traceback((f"{SITE}/xformers/ops.py", "apply", ""), error=NO_KERNEL),
        "xformers",
        "TORCH_CUDA_ARCH_LIST",
    ),
    "old driver": (
        "UserWarning: The NVIDIA driver on your system is too old (found version 12080)",
        "driver",
        "580",
    ),
    "CPU-only torch": (
        "AssertionError: Torch not compiled with CUDA enabled",
        "torch",
        "pip uninstall -y torch && ",
    ),
    "no bfloat16": (
        "T4, gemma-3\nValueError: Bfloat16 is only supported on GPUs with",
        "gpu",
        "needs float32",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_cuda_error_gets_its_culprit_and_fix(case):
    assert_diagnosed(*CASES[case])
