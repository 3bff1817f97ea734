"""NVIDIA's answers about its GPUs and drivers."""

import pytest

from compat.facts.torch_builds import TorchBuild, usual_build
from compat.facts.vendors import vendor_named
from compat.machine.snapshot import Driver

NVIDIA = vendor_named("nvidia")


@pytest.mark.parametrize(
    ("kernel", "capability", "toolkit", "runs"),
    [
        ("sm_80", "8.9", "12.6", True),
        ("sm_86", "8.0", "12.6", False),
        ("sm_80", "9.0", "12.6", False),
        ("sm_80", "8.7", "12.6", False),
        ("sm_80", "8.7", "13.2", True),
        ("sm_100a", "10.3", "13.0", False),
        ("sm_100f", "10.3", "13.0", True),
        ("compute_80", "12.0", "12.6", True),
        ("compute_90a", "10.0", "12.8", False),
        ("sm_101", "11.0", "13.0", True),
    ],
)
def test_which_code_runs_on_which_gpu(kernel, capability, toolkit, runs):
    torch = TorchBuild("2.8.0", "cuda", toolkit)
    assert bool(NVIDIA.kernel_for([kernel], capability, torch)) is runs


def test_machine_code_is_preferred_to_ptx():
    assert NVIDIA.kernel_for(["compute_75", "sm_80"], "8.6") == "sm_80"


@pytest.mark.parametrize(
    ("capability", "float16", "bfloat16"),
    [("5.2", False, False), ("7.5", True, False), ("8.0", True, True), (None, True, False)],
)
def test_native_dtypes(capability, float16, bfloat16):
    assert (NVIDIA.has_float16(capability), NVIDIA.has_bfloat16(capability)) == (float16, bfloat16)


@pytest.mark.parametrize(
    ("driver", "too_old"),
    [
        (Driver(cuda="12.0"), False),
        (Driver(cuda="11.8"), True),
        (Driver(version="525.60.13"), False),
        (Driver(version="470.57"), True),
        (Driver(), False),
    ],
)
def test_a_driver_serves_every_minor_of_its_cuda(driver, too_old):
    assert NVIDIA.driver_is_too_old(driver, usual_build("2.8.0+cu128")) is too_old
