"""What compat reads, predicts and emulates is compared with what the device really does."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

from compat.environments import flash
from compat.environments.spec import EnvironmentSpec
from compat.facts.attention import PathStatus
from compat.machine import interpreter
from compat.results import store
from compat.results.gpu_predictions import CheckedPrediction
from compat.results.model import Prediction
from compat_harness.cells import FLASH_2, FLEX, Status
from tests.support.asking import by_path
from tests.support.real_stack import H100, ROOT, run_inside

INFERENCE_CHECKS = ("forward", "golden", "parity", "generate", "padding")


@pytest.fixture
def doctor(compat, target):
    def ask(*arguments):
        return json.loads(compat("doctor", "--json", "--python", target.python, *arguments).stdout)

    return ask


def verdicts_of(document):
    return by_path(document["gpus"][0] if document["gpus"] else document["cpu"])


def sweep(compat, target, name, *, families, paths, dtypes, checks):
    """Sweep the target's environment, and insist that every cell ran on its device."""
    settings = {"families": families, "attention": paths, "dtypes": dtypes, "checks": checks}
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    Path("compat.toml").write_text("\n".join(lines))
    terminal = compat("run", "--python", target.python).stdout
    results = store.read(Path("compat-results/results.json"))
    store.write(results, target.folder / name)
    assert {cell.device != "cpu" for cell in results.cells} == {target.is_gpu}, terminal
    assert {cell.evidence for cell in results.cells} == {"measured"}
    return results, terminal


def test_the_doctor_reads_the_devices_that_torch_sees(target, doctor, monkeypatch):
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # the order in which NVML counts
    document, seen = doctor(), run_inside(target.python, "devices.py")
    target.keep("doctor.json", {**document, "seen_by_torch": seen})

    assert bool(seen["gpus"]) == target.is_gpu
    assert document["machine"]["torch"]["cuda"] == seen["cuda"]
    assert document["machine"]["torch"]["version"] == seen["version"]
    for read, real in zip(document["gpus"], seen["gpus"], strict=True):
        assert read["capability"] == real["capability"]
        assert real["name"].startswith(read["name"])  # a MIG slice's name goes on
        if not read["unified_memory"]:  # the driver keeps a little for itself
            assert read["memory_mib"] == pytest.approx(real["memory_mib"], rel=0.1)
    assert not [finding for finding in document["findings"] if finding["severity"] == "error"]


def test_each_probe_bears_out_its_prediction(target, doctor):
    # On a CPU, only training spares flex_attention's slow C++ compiler.
    workloads = ["--model gemma2 --train"]
    if target.is_gpu:
        workloads.append("--model llama --dtype float16")
    rows = []
    for workload in workloads:
        predicted = verdicts_of(doctor(*workload.split()))
        probed = verdicts_of(doctor(*workload.split(), "--probe"))
        rows += [
            {"workload": workload, "predicted": predicted[path], "measured": verdict}
            for path, verdict in probed.items()
            if verdict["evidence"] == "measured"
        ]
    target.keep("probes.json", rows)

    assert {"eager", "sdpa"} <= {row["measured"]["path"] for row in rows}
    wrong = [
        row
        for row in rows
        if row["predicted"]["status"] not in (row["measured"]["status"], "unknown")
    ]
    assert not wrong


def test_a_sweep_in_16_bits_bears_out_the_predictions(compat, target, doctor):
    families = ["llama", "gemma2", "gpt2", "bert", "t5"] if target.is_gpu else ["gemma2"]
    paths = ["eager", "sdpa", FLASH_2]
    checks = [*INFERENCE_CHECKS, "packing", "backward", "offload", "trainer", "causal"]
    results, terminal = sweep(
        compat,
        target,
        "results.json",
        families=families,
        paths=paths,
        dtypes=["float16", "bfloat16"],
        checks=checks if target.is_gpu else INFERENCE_CHECKS,
    )

    rows = []
    for family in families:
        verdicts = verdicts_of(doctor("--model", family, "--dtype", "float16"))
        for path in paths:
            rows.append(compared(results, family, verdicts[path]))
    target.keep("predictions.json", rows)

    assert results.exit_code == 0, terminal
    assert not [row for row in rows if row["contradicted"]]


def compared(results, family, verdict):
    """Set one verdict of the doctor beside the worst cell that bears on it."""
    path, standing = verdict["path"], PathStatus(verdict["status"])
    cells = [
        cell
        for cell in results.cells
        if (cell.family, cell.attention) == (family, path) and cell.check in INFERENCE_CHECKS
    ]
    checked = CheckedPrediction(
        Prediction({}, "", family, path, standing, verdict["reason"]), cells
    )
    return {
        "family": family,
        "predicted": verdict,
        "measured": f"{checked.worst.status}: {checked.worst.detail}",
        "contradicted": checked.is_contradicted,
    }


@pytest.mark.gpu
def test_flex_attention_compiles_and_a_small_head_dim_is_not_red(compat, gpu_target):
    results, terminal = sweep(
        compat,
        gpu_target,
        "flex.json",
        families=["llama", "t5"],
        paths=[FLEX],
        dtypes=["float16"],
        checks=["golden", "backward"],
    )
    assert results.exit_code == 0, terminal
    assert {cell.status for cell in results.cells if cell.family == "llama"} == {Status.PASS}


@pytest.mark.gpu
def test_compiled_decoding_passes_the_cells_that_plain_decoding_passes(gpu_target):
    report = run_inside(gpu_target.python, "compiled_decoding.py")
    gpu_target.keep("decoding.json", report)
    assert report["graphs"]
    assert "pass" in report["plain"].values()
    assert report["compiled"] == report["plain"]


def test_the_emulator_agrees_with_flash_attn(target, monkeypatch):
    environment = interpreter.inspect(target.python)
    folders = []
    if not target.is_gpu:  # a recording then stands for the real kernels
        spec = EnvironmentSpec({"flash-attn": "2.8.3"})
        folders.append(flash.provide(spec, environment, (), print).folder)
    elif "flash-attn" not in environment.versions():
        pytest.skip("flash-attn is not installed")

    report = {"real": json.loads(gzip.decompress((H100 / "flash-attn.json.gz").read_bytes()))}
    devices = {"emulated": "cpu", "real": "cuda"} if target.is_gpu else {"emulated": "cpu"}
    for side, device in devices.items():
        monkeypatch.setenv("FLASH_DEVICE", device)
        report[side] = run_inside(target.python, "flash_calls.py", *folders)
    target.keep("flash-attn.json", report)

    emulated, real = report["emulated"], report["real"]
    assert emulated["refused"] == real["refused"]
    assert real["refused"]["float32"]
    assert len(real["values"]) >= 8
    for call, values in real["values"].items():
        limit = 0.01 * max(map(abs, values))
        assert emulated["values"][call] == pytest.approx(values, abs=limit), call


def test_training_memory_is_near_the_devices_peak(target):
    device = "cuda" if target.is_gpu else "cpu"
    script = [ROOT / "benchmarks/memory/training_peak.py", "--json", "--device", device]
    ratios = json.loads(subprocess.check_output([target.python, *script, "llama", "gpt2", "qwen3"]))
    target.keep("memory.json", ratios)
    assert list(ratios.values()) == pytest.approx([1, 1, 1], abs=0.2)
