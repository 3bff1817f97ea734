"""The real pynvml, over a stand-in for the driver's library."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.asking import by_path

T4, A100 = "Tesla T4|7|5|15360|-1", "NVIDIA A100-SXM4-40GB|8|0|40960|-1"
STACK = ("--with", "torch==2.8.0", "--with", "transformers==4.57.6")


@pytest.fixture
def doctor(compat):
    def run(*arguments):
        result = compat("doctor", "--json", "--python", sys.executable, *STACK, *arguments)
        document = json.loads(result.stdout)
        found = {f["code"]: f for f in document["findings"] if f["severity"] != "info"}
        return result.returncode, document, found

    return run


def test_a_t4_is_steered_away_from_flash_attn_and_from_sdpa_for_gemma2(machine, doctor):
    machine(T4)
    code, document, _ = doctor("--model", "phi3")
    [gpu] = document["gpus"]
    flash = by_path(gpu)["flash_attention_2"]
    assert (code, gpu["name"], gpu["capability"]) == (0, "Tesla T4", "7.5")
    assert (flash["status"], flash["evidence"]) == ("unsupported", "predicted")
    assert "7.5 is below 8.0" in flash["reason"]
    assert gpu["recommended"] == {"attn_implementation": "sdpa", "dtype": "float16"}
    [gpu] = doctor("--model", "gemma2")[1]["gpus"]
    assert by_path(gpu)["sdpa"]["status"] == "wrong-output"
    assert gpu["recommended"]["attn_implementation"] == "eager"


@pytest.mark.parametrize(("gpus", "code"), [(A100, 0), (T4, 1), (f"{A100};{T4}", 1)])
def test_require_needs_the_path_on_every_gpu(machine, doctor, gpus, code):
    machine(gpus)
    assert doctor("--with", "flash-attn==2.8.3", "--require", "flash_attention_2")[0] == code


@pytest.mark.parametrize(
    ("fault", "finding", "code", "left"),
    [
        ("nvmlInit|9|-1", "driver-not-loaded", 1, []),
        ("nvmlInit|18|-1", "driver-version-mismatch", 1, []),
        ("nvmlInit|4|-1", "nvml-no-permission", 1, []),
        ("nvmlInit|999|-1", "nvml-error", 0, []),
        ("nvmlDeviceGetHandleByIndex|15|0", "gpu-lost", 1, ["8.0"]),
        ("nvmlDeviceGetName|15|1", "gpu-lost", 1, ["7.5"]),
        ("nvmlDeviceGetHandleByIndex|4|1", "nvml-no-permission", 1, ["7.5"]),
        ("nvmlDeviceGetMemoryInfo|-1|0", "nvml-timeout", 1, ["7.5", "8.0"]),
    ],
)
def test_a_failure_gets_its_finding_and_the_rest_still_comes(
    machine, doctor, fault, finding, code, left
):
    machine(f"{T4};{A100}", FAULT=fault)
    exit_code, document, found = doctor()
    assert (exit_code, list(found)) == (code, [finding])
    assert found[finding]["fix"]
    assert [gpu["capability"] for gpu in document["gpus"]] == left
    assert ("cpu" in document) == (not left)


def test_an_undecodable_name_costs_only_the_name(machine, doctor):
    machine("undecodable|8|9|24564|-1")
    _, document, found = doctor()
    assert list(found) == ["gpu-name-undecodable"]
    assert by_path(document["gpus"][0])["sdpa_flash"]["status"] == "runs"


def test_a_driver_that_lacks_functions_still_gets_answers(machine, doctor):
    machine(T4, "OLD", DRIVER="470.42.01|0")
    _, document, found = doctor()
    assert set(found) == {"nvml-function-missing", "driver-too-old"}
    assert document["gpus"][0]["capability"] == "7.5"


@pytest.mark.parametrize(
    ("listed", "capabilities", "warnings"),
    [
        ("1,0", ["8.0", "7.5"], []),
        ("GPU-10", ["8.0"], []),
        ("1", ["8.0"], ["gpu-order-ambiguous"]),
        ("GPU-00-feed,-1,1", ["7.5"], []),
        ("0,0", [], ["gpus-hidden"]),
        ("GPU-", [], ["gpus-hidden"]),
        ("", [], ["gpus-hidden"]),
    ],
)
def test_cuda_visible_devices(machine, doctor, listed, capabilities, warnings):
    machine(f"{T4};{A100}", CUDA_VISIBLE_DEVICES=listed)
    _, document, found = doctor()
    assert ([gpu["capability"] for gpu in document["gpus"]], list(found)) == (
        capabilities,
        warnings,
    )
    assert "feed" not in json.dumps(document)


def test_mig_slices_and_unified_memory(machine, doctor):
    machine(
        "NVIDIA A30|8|0|24000|2;NVIDIA GB10|12|1|0|-1", CUDA_VISIBLE_DEVICES="MIG-02-feed,GPU-10"
    )
    gpus = doctor()[1]["gpus"]
    assert [(g["memory_mib"], g["mig"], g["unified_memory"]) for g in gpus] == [
        (12000, True, False),
        (None, False, True),
    ]
    machine("NVIDIA A30|8|0|24000|0")
    assert list(doctor()[2]) == ["mig-no-instance"]


def test_the_cuda_compat_library_softens_a_driver_that_is_too_old(
    machine, doctor, drivers, tmp_path
):
    machine(A100, DRIVER="470.42.01|11040")
    assert doctor()[2]["driver-too-old"]["severity"] == "error"
    (tmp_path / "compat").mkdir()
    (tmp_path / "compat/libcuda.so.1").touch()
    machine(A100, DRIVER="470.42.01|11040", LD_LIBRARY_PATH=f"{drivers['NEW']}:{tmp_path}/compat")
    assert doctor()[2]["driver-too-old"]["severity"] == "warning"


def test_a_sweep_is_given_the_gpus_by_uuid(machine):
    machine(f"{T4};{A100}", CUDA_VISIBLE_DEVICES="1")
    code = "from compat.machine import gpus; print(*gpus.read().selectors)"
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ) == b"GPU-10-feed\n"
