import pytest

from tests.explain.logs import (
    SITE,
    assert_diagnosed,
    traceback,
)

INTERFACE = f"{SITE}/flash_attn/flash_attn_interface.py"
IMPORTING = (INTERFACE, "<module>", "import flash_attn_2_cuda")
CALLING = (INTERFACE, "f", "a, b = flash_attn_cuda.fwd(")
CASES = {
    "undefined symbol": (
        traceback(
            IMPORTING, error=f"ImportError: {SITE}/flash_attn_2_cuda.so: undefined symbol: _ZN3c10"
        ),
        "flash-attn",
        "another torch",
    ),
    "absent CUDA runtime": (
        traceback(IMPORTING, error="ImportError: libcudart.so.12: cannot open shared object file"),
        "flash-attn",
        "CUDA 12",
    ),
    "stale compiled module": (
        traceback(CALLING, error="ValueError: not enough values to unpack"),
        "flash-attn",
        "different releases",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_broken_binary_gets_its_culprit_and_fix(case):
    assert_diagnosed(*CASES[case])
