"""A defect that was measured on the emulator is also known by the error that a GPU gives."""

import pytest

from compat_harness import known
from compat_harness.cells import FLASH_2, Case
from compat_harness.failures import outcome_of


class AcceleratorError(RuntimeError):
    """What newer releases of torch raise in place of a plain RuntimeError."""


# torch puts "CUDA error: " before the runtime's own words, in c10/cuda/CUDAException.cpp.
ASSERT = "CUDA error: device-side assert triggered\nCUDA kernel errors might be asynchronously"
OVERRUN = "CUDA error: an illegal memory access was encountered\nCUDA kernel errors might be"
# pybind11 names no argument, and lists their types at such length that the values are cut off.
WRONG_TYPE = "(): incompatible function arguments. The following argument types are supported:\n"
WRONG_TYPE += ", ".join(f"arg{number}: torch.Tensor" for number in range(20))


def reason_for(transformers, family, check, error):
    case = Case(family, FLASH_2, "float16", check)
    packages = {"transformers": transformers, "flash-attn": "2.5.8"}
    expected = [row for row in known.shipped_defects() if row.expects(packages, case, "sm_80")]
    defect = known.first_to_excuse(expected, case, outcome_of(error))
    return defect.reason if defect else None


@pytest.mark.parametrize(
    ("transformers", "family", "check", "error", "reason"),
    [
        ("4.43.4", "gemma2", "padding", RuntimeError(ASSERT), "not cut to the sliding cache"),
        ("4.52.4", "gemma3", "generate", AcceleratorError(ASSERT), "longer than the cached keys"),
        ("4.54.1", "gemma3", "generate", AcceleratorError(OVERRUN), "overrun the sliding cache"),
        ("4.34.1", "falcon", "trainer", TypeError(f"fwd{WRONG_TYPE}"), "Dropout module"),
        ("4.34.1", "falcon", "trainer", TypeError(f"varlen_fwd{WRONG_TYPE}"), "Dropout module"),
    ],
)
def test_a_gpus_wording_is_known(transformers, family, check, error, reason):
    assert reason in reason_for(transformers, family, check, error)
    assert reason_for(transformers, "llama", check, error) is None
    assert reason_for(transformers, family, check, RuntimeError("CUDA error: unknown")) is None
